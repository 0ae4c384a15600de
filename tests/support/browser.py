"""Django's test client, reading pages and sending their forms as a browser does."""

import re
from html.parser import HTMLParser

JOBS = "/admin/tickbook_jobs/job/"
RUNS = "/admin/tickbook_runs/run/"
QUEUES = "/admin/tickbook_runs/queue/"
ALERTS = "/admin/tickbook_jobs/alert/"
OVERVIEW = f"{JOBS}overview/"


class Browser:
    def __init__(self, client):
        self.client = client

    def open(self, url, **query):
        return ParsedPage(self.client.get(url, query or None, follow=True))

    def post(self, url, /, **fields):
        return ParsedPage(self.client.post(url, fields, follow=True))

    def submit(self, url, /, **changes):
        """Open the page, change these fields, and send its form."""
        return self.post(url, **self.open(url).fields | changes)


class ParsedPage(HTMLParser):
    """The main part of a page: its text, its links and buttons, and what its fields would send."""

    def __init__(self, response):
        super().__init__()
        self.response, self.status, self.html = response, response.status_code, response.content.decode()
        self.fields, self.links, self.controls = {}, [], []
        self._texts, self._open = [], None
        self.feed(re.sub(r"\r\n?", "\n", self.html.split("<main", 1)[-1]))
        self.text = " ".join("".join(self._texts).split())

    @property
    def errors(self):
        return self.response.context["form"].errors

    @property
    def rows(self):
        return [row.pk for row in self.response.context["listing"].rows]

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag in ("td", "th", "dd", "small", "li", "pre", "h3", "div"):
            self._texts.append(" ")
        if tag == "a" and "href" in attrs:
            self.links.append(attrs["href"])
        if tag == "input" and "name" in attrs:
            if attrs["type"] == "checkbox" and "checked" in attrs:
                self.fields.setdefault(attrs["name"], []).append(attrs.get("value", "on"))
            elif attrs["type"] not in ("radio", "checkbox") or "checked" in attrs:
                self.fields[attrs["name"]] = (attrs.get("value") or "").replace("\n", "")
        elif tag in ("textarea", "select"):
            self._open = (tag, attrs["name"])
            if "multiple" in attrs:
                self.fields[attrs["name"]] = []
        elif tag == "option" and self._open and isinstance(self.fields.get(self._open[1]), list):
            self.fields[self._open[1]] += [attrs["value"]] if "selected" in attrs else []
        elif tag == "option" and self._open and ("selected" in attrs or self._open[1] not in self.fields):
            self.fields[self._open[1]] = attrs["value"]
        elif "btn" in attrs.get("class", ""):
            self._open = ("control", None)

    def handle_endtag(self, tag):
        if tag != "option":
            self._open = None

    def handle_data(self, data):
        tag, name = self._open or (None, None)
        if tag == "textarea":
            self.fields[name] = data.removeprefix("\n").replace("\n", "\r\n")
        elif tag != "select":
            self._texts.append(data)
        if tag == "control":
            self.controls.append(data)
