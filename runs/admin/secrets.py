from runs.admin.pages import Section


class SecretSection(Section):
    pass
