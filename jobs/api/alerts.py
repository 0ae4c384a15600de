from runs.api.base import Resource


class Alerts(Resource):
    pass


class Incidents(Resource):
    pass
