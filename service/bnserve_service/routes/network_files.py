"""The routes that import and export network files."""

from dataclasses import dataclass
from typing import Any

from marshmallow.validate import OneOf

from bnserve.core.notices import in_words
from bnserve.core.options import option
from bnserve.errors import BnserveError
from bnserve.formats.interchange import FORMATS, MAX_FILE_BYTES, export_model, import_model
from bnserve_service.api.endpoints import Resource, idempotency_key
from bnserve_service.api.forms import file_field, required
from bnserve_service.api.openapi import extended
from bnserve_service.api.replies import Reply, answer_headers, bytes_reply, json_reply
from bnserve_service.process.service import current_store
from bnserve_store.actions.import_version import import_version
from bnserve_store.mlflow.versions import Version
from bnserve_store.names import check_name

resource = Resource("network files", "Networks from and to other tools.")

_TYPES = sorted({one.media_type for one in FORMATS.values()})


@dataclass(frozen=True)
class ImportRequest:
    file: Any = file_field("BIF, XMLBIF, XDSL, NET, DNE, DSC, UAI, YAML or JSON; it may be gzipped.")
    target: str | None = option(None, "The node that `predict` is to classify.")


@dataclass(frozen=True)
class ExportRequest:
    format: str = required("The file's format.", validate=OneOf(list(FORMATS)))
    member: int | None = option(None, "Which of the model's networks, from 0, if it has several.")


@resource.view(
    "POST /v1/models/<name>/import",
    "train",
    gives=extended("Imported", Version, warnings=list[str]),
    status=201,
    idempotent=True,
    work="upload",
    largest_file=MAX_FILE_BYTES,
)
def import_network(asked: ImportRequest, name: str) -> Reply:
    """Register a network file as a new version"""
    check_name(name)
    if asked.file is None:
        raise BnserveError("The request needs a network file, as with `curl -F file=@alarm.bif`.")
    model, warnings = import_model(asked.file.stream.read(), asked.target)
    version = import_version(current_store(), name, model, asked.file.filename or None, idempotency_key())
    imported = {**vars(version), "warnings": in_words(warnings)}
    return json_reply(imported, 201, [("Location", f"/v1/models/{version.ref}")])


@resource.view("GET /v1/models/<ref>/export", "read", work="question", gives_files=_TYPES)
def export_network(asked: ExportRequest, ref: str) -> Reply:
    """Download a version as a network file

    The header `X-Warnings` tells of anything that the format could not hold.
    """
    loaded = current_store().cache.get(ref)
    data, warnings = export_model(loaded.net.model, asked.format, asked.member)
    form = FORMATS[asked.format]
    download = f'attachment; filename="{loaded.name}-{loaded.number}{form.suffixes[0]}"'
    headers = [("Content-Disposition", download), *answer_headers(loaded, True, in_words(warnings))]
    return bytes_reply(data, form.media_type, headers=headers)
