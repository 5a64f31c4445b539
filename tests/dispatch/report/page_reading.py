"""Reading of the report.html in a results directory without a browser."""

import html
import json
import re


def read_page_html(directory):
    """Return the HTML source of the report in `directory`."""
    return (directory / "report.html").read_text(encoding="utf-8")


def read_page_text(directory):
    """Return the text of the report in `directory`, without tags, scripts or repeated whitespace."""
    markup = re.sub(r"<(script|style)\b.*?</\1>", "", read_page_html(directory), flags=re.DOTALL)
    text = html.unescape(re.sub(r"<[^>]*>", " ", markup))
    return " ".join(text.split())


def read_embedded_json(directory, element_id):
    """Return the parsed contents of the JSON script element `element_id` of the report in `directory`."""
    return json.loads(re.search(rf'id="{element_id}">(.*?)</script>', read_page_html(directory))[1])
