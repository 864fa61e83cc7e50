"""The recommender as a JSON API, with one page."""

import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from samgep._errors import InputError, import_extra
from samgep.data import write_table
from samgep.mce._recommend import Recommender

LOOPBACK = ("127.0.0.1", "localhost")
MAX_RESULTS = 100_000
POLICY = "default-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


def create_app(recommender: Recommender, host: str = LOOPBACK[0]) -> Any:
    """A FastAPI app for serving on `host`. On loopback, it answers no request addressed to another name."""
    fastapi = import_extra("fastapi", "serve")
    from fastapi import Query, Response
    from fastapi.middleware.trustedhost import TrustedHostMiddleware

    # FastAPI's own documentation pages load scripts from other sites.
    app = fastapi.FastAPI(title="samgep concept recommender", docs_url=None, redoc_url=None)
    if host in LOOPBACK:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=LOOPBACK)

    @app.exception_handler(InputError)
    def explain(request: Any, error: InputError) -> Response:
        return fastapi.responses.JSONResponse({"detail": str(error)}, status_code=422)

    @app.get("/api/search")
    def search(
        q: Annotated[str, Query(max_length=200)], top: Annotated[int, Query(ge=1, le=1000)] = 20
    ) -> Any:
        """Concepts whose code or name holds every word of `q`."""
        return recommender.search(q, top).to_dict("records")

    @app.get("/api/recommend")
    def recommend(
        seed: Annotated[list[str], Query()], top: Annotated[int, Query(le=MAX_RESULTS)] = 50
    ) -> Any:
        """The seeds, then the `top` concepts nearest to them."""
        return recommender.recommend(seed, top).to_dict("records")

    @app.get("/api/features.csv")
    def features(
        seed: Annotated[list[str], Query()], top: Annotated[int, Query(le=MAX_RESULTS)] = 50
    ) -> Response:
        """The same list, as the file that `samgep cohort --features` reads."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "features.csv")
            write_table(recommender.recommend(seed, top), path)
            headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
            return Response(path.read_bytes(), media_type="text/csv", headers=headers)

    def page_file(name: str, media_type: str) -> Response:
        content = files("samgep.mce").joinpath(name).read_bytes()
        return Response(content, media_type=media_type, headers={"Content-Security-Policy": POLICY})

    app.get("/", include_in_schema=False)(lambda: page_file("page.html", "text/html"))
    app.get("/page.js", include_in_schema=False)(lambda: page_file("page.js", "text/javascript"))
    return app
