"""`make site`."""

import argparse
import sys
from pathlib import Path

from book.building import FOLDER, build
from cutecamp.errors import InputError


def main() -> int:
    parser = argparse.ArgumentParser(prog="make site", description="Build the web book.")
    parser.add_argument(
        "--folder", type=Path, default=FOLDER, help="the book goes into FOLDER/html"
    )
    parser.add_argument(
        "--repository", default="", metavar="URL", help="the project on GitHub, to link to"
    )
    arguments = parser.parse_args()
    try:
        html = build(arguments.folder, arguments.repository)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    print(f"Open {(html / 'index.html').as_uri()}")
    return 0


sys.exit(main())
