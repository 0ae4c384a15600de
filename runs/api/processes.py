from runs.api.base import Resource


class Processes(Resource):
    pass
