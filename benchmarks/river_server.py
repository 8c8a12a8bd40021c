"""The peer of `bayou serve`: `python -m benchmarks.river_server PORT`."""

import sys

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from river.naive_bayes import GaussianNB

from benchmarks import streams

app, model = FastAPI(), GaussianNB()


class Question(BaseModel):
    features: dict[str, float]


class Answer(BaseModel):
    label: int
    probabilities: dict[int, float]


@app.post("/predict")
async def predict(question: Question) -> Answer:
    chances = model.predict_proba_one(question.features)
    return Answer(label=max(chances, key=chances.get), probabilities=chances)


async def unchecked(request: Request) -> Response:
    """The same with none of FastAPI's checks or documents: a plain Starlette route."""
    chances = model.predict_proba_one(orjson.loads(await request.body())["features"])
    answer = {"label": max(chances, key=chances.get), "probabilities": chances}
    return Response(orjson.dumps(answer, option=orjson.OPT_NON_STR_KEYS), media_type="application/json")


app.add_route("/unchecked", unchecked, ["POST"])

if __name__ == "__main__":
    for x, y in streams.numbers(10_000).events():
        model.learn_one(x, y)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False, log_level="warning")
