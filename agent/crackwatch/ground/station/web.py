"""The station's HTTP interface, and who may use it."""

import hmac
import secrets
import sqlite3
import threading
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, jsonify, redirect, request, send_from_directory
from flask.typing import ResponseReturnValue
from pydantic import ValidationError
from xstatic.pkg import leaflet as leaflet_files

from crackwatch.config import Settings
from crackwatch.errors import CrackwatchError
from crackwatch.ground.station.fleet import Fleet
from crackwatch.ground.station.folder_survey import FolderSurvey
from crackwatch.ground.station.live_survey import LiveSurvey
from crackwatch.ground.station.shown import ShownSurvey

_COOKIE, _COOKIE_S = "crackwatch_key", 365 * 86_400
_OWN_NAMES = {"127.0.0.1", "localhost", "::1"}
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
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
        response.headers.update({name: value for name, value in _HEADERS.items() if name not in response.headers})
        return response


def _picture(content: bytes | None) -> Response:
    """Its address holds its version, so a browser may keep it."""
    return Response(content or abort(404), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


def _body() -> dict[str, Any]:
    return fields if isinstance(fields := request.get_json(), dict) else abort(400)


def _add_review(app: Flask, folder: FolderSurvey, settings: Settings | None) -> None:
    reporting = threading.Lock()

    @app.get("/api/photo/<int(max=2147483647):keyframe>")
    def photo(keyframe: int) -> Response:
        return _picture(path.read_bytes() if (path := folder.photo_path(keyframe)).is_file() else None)

    @app.get("/api/profile/crack-<int:crack_id>")
    def profile(crack_id: int) -> Response:
        return jsonify(folder.profile(crack_id))

    @app.post("/api/edit")
    def edit() -> Response:
        if request.args.get("survey") not in {None, folder.heading()["survey"]}:
            abort(421)  # the page keeps the edit until its own survey is opened again
        return jsonify(folder.edit(_body()))

    @app.post("/api/report")
    def report() -> Response:
        from crackwatch.ground.report.deliverables import write_report

        _body()
        with reporting:
            out = write_report(folder.folder, settings=settings)
        return jsonify(folder=str(out.resolve()), files=["report.html", "report.pdf", "quantities.csv", "cracks.csv"])

    @app.get("/report/<name>")
    def reported(name: str) -> Response:
        response = send_from_directory(folder.folder.resolve() / "report", name)
        response.headers["Content-Security-Policy"] = _REPORT_POLICY
        return response


def create_app(fleet: Fleet | None, folder: FolderSurvey | None, key: str | None, settings: Settings | None) -> Flask:
    app = Flask(__name__, static_folder="page", static_url_path="")
    app.config["MAX_CONTENT_LENGTH"] = 4_000_000
    boot = secrets.token_hex(4)  # revisions start again with each run
    _guard(app, key)
    if folder:
        _add_review(app, folder, settings)

    def chosen() -> ShownSurvey | None:
        if "device" not in request.args:
            return folder
        return fleet.survey(request.args["device"], request.args.get("survey", "")) if fleet else None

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

    @app.get("/leaflet/<name>")
    def leaflet(name: str) -> Response:
        return send_from_directory(leaflet_files.BASE_DIR, name)

    @app.get("/api/thumbnail/<finding>")
    def thumbnail(finding: str) -> Response:
        survey, large = chosen() or abort(404), "large" in request.args
        if large and fleet and isinstance(survey, LiveSurvey):
            fleet.ask_for_close_up(survey, finding)
        return _picture(survey.thumbnail(finding, large=large))

    @app.post("/api/command")
    def command() -> Response:
        (fleet or abort(404)).command(request.args.get("device", ""), _body())
        return jsonify()

    @app.errorhandler(ValidationError)
    def invalid(error: ValidationError) -> ResponseReturnValue:
        problem = error.errors()[0]
        return jsonify(error=f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"), 400

    @app.errorhandler(CrackwatchError)
    def refused(error: Exception) -> ResponseReturnValue:
        return jsonify(error=str(error)), 409

    @app.errorhandler(sqlite3.OperationalError)
    def unavailable(_error: Exception) -> ResponseReturnValue:
        return jsonify(), 503  # a busy or full disk: the page tries again

    return app
