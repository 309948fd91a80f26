"""The command as a process, in a real terminal."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from bnserve.data.writing import MEDIA_TYPES
from bnserve.formats.interchange import FORMATS
from bnserve_cli.output_files import JSON, NETWORK_FORMATS, TABLE_TYPES
from bnserve_cli.terminal import Terminal
from tests.service.calls import train
from tests.stack import PATIENCE, plain_environment, wait_until

BNSERVE = str(Path(sys.executable).with_name("bnserve"))
COLUMN, LABEL = "[bold]x[/nope] :smile:", "a\x1b]0;title\x07\x9b2J"


def in_terminal(url, *arguments):
    screen, device = pty.openpty()
    environment = {**plain_environment(), "BNSERVE_URL": url, "TERM": "xterm", "COLUMNS": "200"}
    process = subprocess.Popen([BNSERVE, *arguments], stdout=device, stderr=device, env=environment)
    os.close(device)
    shown = b""
    with suppress(OSError):  # how Linux tells that the other end is closed
        while chunk := os.read(screen, 65536):
            shown += chunk
    os.close(screen)
    assert process.wait(PATIENCE) == 0, shown
    return shown.decode()


def test_users_text_stays_text_and_progress_shows(api, http, folder, name):
    train(http, name, [{COLUMN: at % 2, "y": [LABEL, "b"][at % 2]} for at in range(40)])
    (folder / "new.csv").write_text(f"{COLUMN}\n" + "0\n" * 30)
    screens = [
        in_terminal(api.url, "query", name),
        in_terminal(api.url, "predict", name, "new.csv", "--keep", COLUMN),
        in_terminal(api.url, "export", name, "--format", "json"),
    ]
    for screen in screens:
        assert COLUMN in screen and "title" in screen
        assert not {"\x07", "\x9b"} & set(screen) and "\x1b]" not in screen
    assert "Downloading" in screens[1] and "10 more rows" in screens[1]


def test_a_table_lines_up_and_wraps_only_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    terminal, rows = Terminal(as_json=False), [["東京", 5, None, "word " * 6], ["Rome", 120, None, ""]]
    terminal.table(["city", "n", "unused", "note"], rows)
    piped = capsys.readouterr().out.splitlines()
    assert [piped[0], *piped[2:]] == ["city     n   note", "東京     5  " + " word" * 6, "Rome   120"]
    terminal.is_interactive = True
    terminal.table(["city", "n", "unused", "note"], rows)
    assert capsys.readouterr().out.splitlines()[2:4] == ["東京     5  " + " word" * 5, " " * 13 + "word"]


def test_a_stopped_prediction_leaves_no_file(api, paint, folder):
    command, environment = (
        [BNSERVE, "predict", paint, "-", "-o", "out.csv"],
        {**plain_environment(), "BNSERVE_URL": api.url},
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        wait_until(lambda: list(folder.glob(".out.csv.*")))
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 128 + signal.SIGTERM
    assert [path.name for path in folder.iterdir()] == ["paint.csv"]


def test_help_imports_nothing_slow():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", BNSERVE, "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "next-test" in result.stdout and "click" in imported
    assert not imported & {"numpy", "pandas", "httpx", "rich", "marshmallow"}


def test_the_clients_formats_are_the_servers():
    assert {suffix: name for name, form in FORMATS.items() for suffix in form.suffixes} == NETWORK_FORMATS
    assert set(TABLE_TYPES.values()) <= {JSON, *MEDIA_TYPES.values()}
