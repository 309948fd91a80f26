"""The console as a user meets it: by roles, labels and text."""

from playwright.sync_api import expect

KEY = "key-for-everything"
PREDICT_KEY = "key-to-predict"


class Console:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.faults, self.requested = [], []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._note_message)
        page.on("request", lambda request: self.requested.append(request.url))

    def open(self, fragment):
        self.page.goto(f"{self.url}/#/{fragment}")

    def settle(self):
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def choose_file(self, content, name="table.csv"):
        data = content.encode() if isinstance(content, str) else content
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
        self.page.locator(".drop:visible input").set_input_files(file)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def unfold(self, title):
        self.page.locator("summary", has_text=title).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def train(self, name, target, learner="auto"):
        self.field("Target").select_option(target)
        self.field("Model name").fill(name)
        self.field("Learner").select_option(learner)
        self.press("Train")

    def download(self, button):
        with self.page.expect_download() as saved:
            self.press(button)
        return saved.value

    def card(self, node):
        return self.page.get_by_role("group", name=node, exact=True)

    def bar(self, node, state):
        return self.card(node).locator(".bar").filter(has=self.page.get_by_title(state, exact=True))

    def section(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def shows(self, node, state, probability):
        expect(self.bar(node, state).locator(".share")).to_have_text(f"{probability:.1%}")

    def complains(self, text):
        expect(self.page.get_by_role("alert")).to_contain_text(text)

    def _note_message(self, message):
        is_refusal = "the server responded with a status of 4" in message.text  # tests ask for those
        if message.type == "error" and not is_refusal:
            self.faults.append(message.text)
