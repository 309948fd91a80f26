"""The forms at /docs, as a browser fills them in."""

import pytest

from tests.examples import LAMP_BIF, PAINT_CSV
from tests.service.console.console import KEY
from tests.stack import PATIENCE


@pytest.fixture(scope="module")
def page(browser, server):
    """It is slow to load, so all the forms are tried on one."""
    with browser.new_context(extra_http_headers={"Authorization": f"Bearer {KEY}"}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.goto(f"{server.url}/docs")
        yield page


@pytest.mark.parametrize(
    ("path", "content", "typed", "status"),
    [
        ("/v1/datasets", PAINT_CSV, (), 201),
        ("/v1/train", PAINT_CSV, ("name", "target"), 202),
        ("/v1/models/{name}/import", LAMP_BIF, ("name",), 201),
        ("/v1/models/{ref}/predict", "Lamp,Coin\non,heads\n", ("ref",), 200),
    ],
    ids=["datasets", "train", "import", "predict"],
)
def test_a_file_can_be_sent_with_the_other_fields_left_alone(
    page, imported, name, path, content, typed, status
):
    if "ref" in typed:
        imported(LAMP_BIF.encode(), target="Fault")
    form = page.locator(".opblock-post", has=page.locator(f'[data-path="{path}"]'))
    form.locator(".opblock-summary-control").click()
    form.get_by_role("button", name="Try it out").click()
    form.get_by_label("Request content type").select_option("multipart/form-data")
    form.locator("input[type=file]").set_input_files(
        {"name": "a", "mimeType": "text/plain", "buffer": content.encode()}
    )
    for field in typed:
        row = form.locator(f'[data-property-name="{field}"], [data-param-name="{field}"]')
        row.locator("input[type=text]").fill("y" if field == "target" else name)
    # The page takes in what was typed after 350 ms. Its own timers fire in order, however late.
    page.evaluate("new Promise((done) => setTimeout(done, 400))")
    with page.expect_response(lambda response: response.request.method == "POST") as sent:
        form.get_by_role("button", name="Execute").click()
    assert sent.value.status == status, sent.value.text() + form.locator("pre.curl").inner_text()
