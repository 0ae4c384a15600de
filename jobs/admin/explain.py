from runs.admin.pages import Page


class ExplainPage(Page):
    pass
