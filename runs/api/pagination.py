"""Lists, newest first. The cursor is an id: times have ties, and pages by offset get slower as they go."""

import re

from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request

from runs.errors import Invalid

MOST_IN_PAGE = 1000
_NUMBER = re.compile(r"[0-9]{1,18}")


class NewestFirst(CursorPagination):
    ordering = "-id"
    page_size = 100
    page_size_query_param = "page_size"

    def get_page_size(self, request: Request) -> int:
        given = request.query_params.get("page_size", str(self.page_size))
        if not (_NUMBER.fullmatch(given) and 1 <= int(given) <= MOST_IN_PAGE):
            raise Invalid({"page_size": f"Give a whole number from 1 to {MOST_IN_PAGE}."})
        return int(given)

    def decode_cursor(self, request: Request) -> Cursor | None:
        try:
            cursor = super().decode_cursor(request)
            if cursor is None or _NUMBER.fullmatch(str(cursor.position)):
                return cursor
        except NotFound:
            pass
        raise Invalid({"cursor": "This is not a cursor. Follow a page's next or previous link as it is."})
