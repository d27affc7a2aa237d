"""Sphinx's settings. `book.building` gathers the source that they apply to."""

project = html_title = "cutecamp"
author = copyright = ""
extensions = ["myst_nb", "sphinx_copybutton", "book.extension"]
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure"]  # Excerpts need not be whole programs.
add_module_names = False
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"
smartquotes = False

myst_enable_extensions = ["attrs_block", "colon_fence", "dollarmath", "html_image"]
myst_dmath_double_inline = True
myst_dmath_allow_space = myst_dmath_allow_digits = False
myst_heading_anchors = 6
myst_heading_slug_func = "book.links.slug"
nb_execution_mode = "off"
nb_merge_streams = True

html_theme = "sphinx_book_theme"
html_theme_options = {
    "logo": {"text": "cutecamp", "alt_text": ""},
    "use_download_button": False,
    "use_fullscreen_button": False,
    "show_toc_level": 1,
    "toc_title": "On this page",
    "navbar_persistent": [],
    "footer_content_items": [],
    "search_bar_text": "Search the course",
    "pygments_light_style": "github-light-colorblind",
    "pygments_dark_style": "github-dark-colorblind",
}
html_context = {"default_mode": "auto"}
html_logo = html_favicon = "static/logo.svg"
html_static_path = ["static"]
html_css_files = ["book.css", "explorers.css"]
html_js_files = [("book.js", {"defer": "defer"})]
html_math_renderer = "drawn"
html_copy_source = False
html_use_index = html_domain_indices = False
