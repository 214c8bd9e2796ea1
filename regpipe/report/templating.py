"""Templates, filled with everything escaped. A page carries its own scripts, and may run no others."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from inspect import getmembers, isfunction
from pathlib import Path
from typing import TYPE_CHECKING

from regpipe.report import formats

if TYPE_CHECKING:
    import jinja2

_HERE = Path(__file__).parent
_SCRIPTS = ("vendor/chart.umd.min.js", "templates/charts.js")


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    """It keeps the templates that it has compiled."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= dict(getmembers(formats, isfunction))
    environment.policies["json.dumps_kwargs"] = {"default": vars, "separators": (",", ":"), "ensure_ascii": False}
    scripts = [(_HERE / name).read_text("utf-8") for name in _SCRIPTS]
    environment.globals |= {
        "style": (_HERE / "templates" / "page.css").read_text("utf-8"),
        "scripts": scripts,
        "script_hashes": [b64encode(sha256(script.encode()).digest()).decode() for script in scripts],
    }
    return environment
