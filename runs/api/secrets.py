from runs.api.base import Resource


class Secrets(Resource):
    pass
