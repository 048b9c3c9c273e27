"""The Models page: a repository's training runs, pinning and retraining."""

from flask import Response, abort, flash, request
from flask.typing import ResponseReturnValue

from bot.store.models import list_stored_model_ids, pin_model, unpin_model
from bot.store.page_queries import list_stored_models, list_training_runs
from bot.web.app_factory import redirect_to, render_page
from bot.web.request_context import get_id_argument, get_viewer, repository_routes
from bot.web.status import load_job_statuses

_PAGE_SIZE = 20


@repository_routes.get("/models")
def show_models() -> Response:
    viewer, before = get_viewer(), get_id_argument("before")
    runs = list_training_runs(viewer.database, viewer.repository, before, _PAGE_SIZE + 1)
    return render_page(
        "models",
        stored_models=list_stored_models(viewer.database, viewer.repository),
        runs=runs[:_PAGE_SIZE],
        before=before,
        has_older=len(runs) > _PAGE_SIZE,
        job=load_job_statuses(viewer, "training")["training"],
    )


@repository_routes.post("/models/pin")
def submit_pin() -> ResponseReturnValue:
    """Pin the form's `model`. It is an id, so that a repeated request rolls back no further."""
    viewer, choice = get_viewer(), request.form["model"]
    model_id = None if choice == "shipped" else request.form.get("model", 0, type=int)
    if model_id not in (None, *list_stored_model_ids(viewer.database, viewer.repository)):
        abort(400, "That model is no longer stored.")
    pin_model(viewer.database, viewer.repository, model_id)
    name = f"model {model_id}" if model_id else "the shipped model"
    flash(f"Pinned to {name}. Nothing is trained until you unpin it.")
    return redirect_to(".show_models")


@repository_routes.post("/models/unpin")
def submit_unpin() -> ResponseReturnValue:
    unpin_model(get_viewer().database, get_viewer().repository)
    flash("Unpinned. The model stays in use until a training run promotes a better one.")
    return redirect_to(".show_models")


@repository_routes.post("/models/retrain")
def submit_retraining() -> ResponseReturnValue:
    get_viewer().context.bot.schedule_retraining(get_viewer().repository)
    flash("Requested a training run. The new model is used only if it is better.")
    return redirect_to(".show_models")
