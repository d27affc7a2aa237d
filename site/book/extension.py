"""What the book adds to Sphinx: formulas drawn at build time, and colours for cells with magics."""

from html import escape
from typing import Any, ClassVar

import ziamath
from docutils import nodes
from pygments.lexer import inherit
from pygments.lexers.python import PythonLexer
from pygments.token import Name
from sphinx.application import Sphinx

ziamath.config.svg2 = False  # Plain paths: the glyphs' ids would clash between formulas.
ziamath.config.precision = 2


class CellLexer(PythonLexer):
    """IPython's own lexer leaves a cell plain if it does not know the magic."""

    tokens: ClassVar[dict[str, Any]] = {"root": [(r"^(%%?|!)\w.*", Name.Decorator), inherit]}


def formula(tex: str, inline: bool) -> str:
    # ziamath takes the text inside \text literally, backslashes too.
    drawn = ziamath.Latex(tex.replace(r"\_", "_"), size=19, color="currentColor", inline=inline)
    tag, drop = ("span", drawn.getyofst()) if inline else ("div", 0)
    return (
        f'<{tag} class="formula" role="math" aria-label="{escape(tex)}" '
        f'style="vertical-align: {drop:.1f}px">{drawn.svg()}</{tag}>'
    )


def _visit_formula(translator: Any, node: Any) -> None:
    translator.body.append(formula(node.astext(), inline=isinstance(node, nodes.math)))
    raise nodes.SkipNode


def _link_to_repository(_: Sphinx, config: Any) -> None:
    if config.repository:
        config.html_theme_options |= {
            "repository_url": config.repository,
            "repository_provider": "github",
            "use_repository_button": True,
        }


def _prepare_pictures(_: Sphinx, document: Any) -> None:
    for image in document.findall(nodes.image):
        if not image.get("alt"):
            section = image.parent
            while not isinstance(section, nodes.section):
                section = section.parent
            image["alt"] = f"A picture drawn by the code above, under “{section[0].astext()}”"


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_config_value("repository", "", "html")
    app.add_lexer("cell", CellLexer)
    app.add_html_math_renderer("drawn", (_visit_formula, None), (_visit_formula, None))
    app.connect("config-inited", _link_to_repository)
    app.connect("doctree-read", _prepare_pictures)
    return {"parallel_read_safe": True}
