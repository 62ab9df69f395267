"""The station's HTTP interface, and who may use it."""

import hmac
import secrets
import sqlite3
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, jsonify, redirect, request
from flask.typing import ResponseReturnValue
from pydantic import ValidationError

from crackwatch.errors import CrackwatchError
from crackwatch.ground.station.fleet import Fleet
from crackwatch.ground.station.folder_survey import FolderSurvey
from crackwatch.ground.station.shown import ShownSurvey
from crackwatch.survey.reviews import Review

_COOKIE, _COOKIE_S = "crackwatch_key", 365 * 86_400
_OWN_NAMES = {"127.0.0.1", "localhost", "::1"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _guard(app: Flask, key: str | None) -> None:
    def opens(given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(), (key or "").encode())

    @app.before_request
    def check() -> ResponseReturnValue | None:
        # A web site can point its own name at 127.0.0.1, and can make a browser post here.
        if not key and urlsplit(request.host_url).hostname not in _OWN_NAMES:
            abort(403, "This station is open on this computer only. Start it with --field to open it to others.")
        if request.origin not in {None, request.host_url.rstrip("/")}:
            abort(403, "Other web sites cannot use this station.")
        if key and opens(request.args.get("key")):
            response = redirect("/")
            response.set_cookie(_COOKIE, key, _COOKIE_S, httponly=True, samesite="Lax")
            return response
        if key and not opens(request.cookies.get(_COOKIE)):
            abort(403, "Open the address that the station printed, with its key.")
        return None

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _picture(content: bytes | None) -> Response:
    """Its address holds its version, so a browser may keep it."""
    return Response(content or abort(404), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


def create_app(fleet: Fleet | None, folder: FolderSurvey | None, key: str | None) -> Flask:
    app = Flask(__name__, static_folder="page", static_url_path="")
    app.config["MAX_CONTENT_LENGTH"] = 100_000
    boot = secrets.token_hex(4)  # revisions start again with each run
    _guard(app, key)

    def chosen() -> ShownSurvey | None:
        if "device" not in request.args:
            return folder
        return fleet.survey(request.args["device"], request.args.get("survey", "")) if fleet else None

    def body() -> dict[str, Any]:
        return fields if isinstance(fields := request.get_json(), dict) else abort(400)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/state")
    def state() -> Response:
        since = request.args.get("since", 0, int) if request.args.get("boot") == boot else 0
        return jsonify(
            boot=boot,
            broker_fault=fleet and fleet.fault,
            devices=fleet.headings() if fleet else [],
            folder=folder and folder.heading(),
            changes=survey.changes(since) if (survey := chosen()) else None,
        )

    @app.get("/api/mosaic/<int:segment>")
    def mosaic(segment: int) -> Response:
        return _picture((chosen() or abort(404)).mosaic(segment))

    @app.get("/api/thumbnail/<int(max=2147483647):crack_id>")
    def thumbnail(crack_id: int) -> Response:
        return _picture((chosen() or abort(404)).thumbnail(crack_id))

    @app.get("/api/photo/<int(max=2147483647):crack_id>")
    def photo(crack_id: int) -> Response:
        return _picture((folder or abort(404)).photo(crack_id, outlined="plain" not in request.args))

    @app.post("/api/review/<int(max=2147483647):crack_id>")
    def review(crack_id: int) -> Response:
        (folder or abort(404)).review(crack_id, Review.model_validate(body()))
        return jsonify()

    @app.post("/api/command")
    def command() -> Response:
        (fleet or abort(404)).command(request.args.get("device", ""), body())
        return jsonify()

    @app.errorhandler(ValidationError)
    def invalid(error: ValidationError) -> ResponseReturnValue:
        problem = error.errors()[0]
        return jsonify(error=f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"), 400

    @app.errorhandler(CrackwatchError)
    @app.errorhandler(sqlite3.OperationalError)
    def refused(error: Exception) -> ResponseReturnValue:
        return jsonify(error=str(error)), 409

    return app
