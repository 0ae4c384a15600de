from runs.api.base import Resource


class JobExplanation(Resource):
    pass
