"""Debian's Chromium, logged in to the cloud's Horizon."""

import atexit
import functools
import os
import pathlib
import shutil

from playwright import sync_api

from channelsvc.tests import servers
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.channels import dashboard

#: Milliseconds that any one step may take on a busy machine.
PATIENCE = 120_000
SCREENSHOTS = layout.STATE / "screenshots"

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-gpu",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
]

# Messages lie over the buttons, and good news fades after a few seconds.
_KEEP_MESSAGES = """
document.addEventListener("DOMContentLoaded", () => {
    for (const box of document.querySelectorAll(".messages")) {
        window.messages = box.textContent;
        box.style.pointerEvents = "none";
    }
});
"""

# Returns the visible text whose contrast is below WCAG 2's level AA.
_FAINT = """root => {
    const parse = css => [...css.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
    const over = (top, under) =>
        under.map((x, i) => top[i] * top[3] + x * (1 - top[3]));
    const behind = element => element
        ? over(parse(getComputedStyle(element).backgroundColor),
               behind(element.parentElement))
        : [255, 255, 255];
    const luminance = colour => colour
        .map(x => x / 255)
        .map(x => x <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4)
        .reduce((sum, x, i) => sum + x * [0.2126, 0.7152, 0.0722][i], 0.05);
    // A dialog fades in.
    for (const x of document.getAnimations())
        if (x instanceof CSSTransition) x.finish();
    const faint = [];
    const texts = [root, ...root.querySelectorAll("input")]
        .filter(x => x.matches("input[type=submit]")).map(x => [x.value, x]);
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (let node; node = walker.nextNode();)
        texts.push([node.data.trim(), node.parentElement]);
    for (const [text, element] of texts) {
        if (!text || !element.checkVisibility()
                || element.closest(".disabled, :disabled")) continue;
        const colour = parse(getComputedStyle(element).color);
        for (let x = element; x; x = x.parentElement)
            colour[3] *= getComputedStyle(x).opacity;
        const back = behind(element);
        const both = [luminance(over(colour, back)), luminance(back)];
        const ratio = Math.max(...both) / Math.min(...both);
        if (ratio < 4.5) faint.push(`${text}: ${ratio.toFixed(2)}`);
    }
    return faint;
}"""
# Returns the pixels by which anything visible passes the window's edge.
_OVERFLOW = """root => Math.max(0, ...[...root.querySelectorAll("*")]
    .filter(x => x.checkVisibility())
    .map(x => Math.floor(x.getBoundingClientRect().right - innerWidth)))"""
_OURS = ".channels-page:visible, .channels-table:visible"
# In our own panels, that takes in Horizon's breadcrumb and tabs.
_OUR_PAGE = f"#content_body:has(#channels, .channels-page), {_OURS}"


@functools.cache
def _chromium():
    program = shutil.which("chromium")
    if not program:
        raise FileNotFoundError("no chromium: run tools/setup dashboard")
    sync_api.expect.set_options(timeout=PATIENCE)
    driver = sync_api.sync_playwright().start()
    atexit.register(driver.stop)
    return driver.chromium.launch(
        executable_path=program,
        args=_QUIET,
        chromium_sandbox=os.geteuid() != 0,
        timeout=PATIENCE,
    )


def log_in(name):
    """Return a new browser profile that holds a user's session."""
    context = _chromium().new_context(
        base_url=dashboard.URL, viewport={"width": 1280, "height": 800}
    )
    context.set_default_timeout(PATIENCE)
    context.add_init_script(_KEEP_MESSAGES)
    context.request.get("/auth/login/")
    (token,) = (x for x in context.cookies() if x["name"] == "csrftoken")
    answer = context.request.post(
        "/auth/login/",
        form={
            "csrfmiddlewaretoken": token["value"],
            "region": "default",
            "username": name,
            "password": servers.PASSWORD,
        },
        max_redirects=0,
    )
    if answer.status != 302:
        raise AssertionError(f"{name} cannot log in: {answer.text()}")
    return context


session = functools.cache(log_in)


class Window:
    """One page, and the gestures that Horizon's pages have in common."""

    def __init__(self, context):
        self.page = context.new_page()
        self.script_errors = []
        self.page.on("pageerror", lambda e: self.script_errors.append(e.stack))
        self.dialog = self.page.locator(".modal:visible:not(.loading)")
        self.title = self.dialog.locator(".modal-title")
        #: The row that the last dialog made or changed.
        self.shown = self.page.locator(".channels-shown")

    def open(self, dashboard_name, tab):
        self.visit(f"/{dashboard_name}/channels/?tab=channels__{tab}")

    def open_network(self, network):
        page = f"/project/networks/{network.id}/detail"
        self.visit(f"{page}?tab=network_tabs__channels")

    def visit(self, path):
        answer = self.page.goto(path)
        if answer.status != 200:
            raise AssertionError(f"{path} answered {answer.status}")
        self.settle()

    def settle(self):
        """Wait until Horizon's scripts have put their handlers in place."""
        self.page.wait_for_load_state()
        self.page.evaluate("new Promise(done => $(() => done()))")

    def follow(self, control):
        """Click something that leads to another page."""
        with self.page.expect_navigation():
            control.click()
        self.settle()

    @property
    def messages(self):
        """The text of the messages that came with the page."""
        return self.page.evaluate("window.messages")

    def row(self, text):
        return self.page.locator("tbody tr:visible").filter(has_text=text)

    def action(self, row_text, label):
        """Return a row's button, opening its menu if need be."""
        row = self.row(row_text)
        row.wait_for()
        button = row.locator(".actions_column").get_by_text(label, exact=True)
        if not button.is_visible():
            row.locator(".dropdown-toggle").click()
        return button

    def press(self, label):
        self.page.locator(".table_actions:visible").get_by_text(label).click()

    def filter(self, words):
        form = self.page.locator(".channels-filter:visible")
        form.get_by_role("searchbox").fill(words)
        self.follow(form.get_by_role("button"))

    def sort(self, header):
        headers = self.page.locator("th:visible")
        self.follow(headers.get_by_role("link", name=header, exact=True))

    def faint(self, part=None):
        """Return the text that has too little contrast."""
        return (part or self.page.locator(_OUR_PAGE).first).evaluate(_FAINT)

    def overflow(self, part=None):
        """Return by how many pixels our part is too wide for the window."""
        return (part or self.page.locator(_OURS).first).evaluate(_OVERFLOW)

    def field(self, name):
        return self.dialog.locator(f"[name={name}]")

    def fill(self, step=None, **values):
        if step:
            self.dialog.locator(f"[data-target$=__{step}]").click()
        for name, value in values.items():
            field = self.field(name)
            if isinstance(value, bool):
                if field.is_checked() != value:
                    self.dialog.locator(f"label[for=id_{name}]").last.click()
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(value)

    def tick(self, *labels, checked=True):
        """Tick, or untick, entries of the dialog's list of checkboxes."""
        for label in labels:
            self.dialog.get_by_label(label, exact=True).set_checked(checked)

    def error_beside(self, name):
        group = self.dialog.locator(f".has-error:has([name={name}])")
        return group.locator(".help-block")

    @property
    def submit_button(self):
        return self.dialog.locator(".modal-footer .btn:not(.cancel)")

    def submit(self):
        self.follow(self.submit_button)

    def screenshot(self, name, height=800):
        """Keep a picture for the manual, without passing messages."""
        self.page.screenshot(
            path=pathlib.Path(SCREENSHOTS, f"{name}.png"),
            clip={"x": 0, "y": 0, "width": 1280, "height": height},
            style=".messages { display: none }",
            animations="disabled",
        )
