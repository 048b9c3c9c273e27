"""Headless Chromium, from the PATH."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By

from tests.support.service import wait_until

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Chromium refuses root otherwise.
)
_AXE_SCRIPT = Path(__file__).parents[1] / "node_modules/axe-core/axe.min.js"


class Browser(Chrome):
    def query_selector(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def press_keys(self, keys):
        ActionChains(self).send_keys(keys).perform()

    def list_attributes(self, selector, name):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e[arguments[1]])"
        return self.execute_script(script, selector, name)

    @contextmanager
    def wait_for_navigation(self):
        self.execute_script("window.isPreviousPage = true")
        yield
        script = "return !window.isPreviousPage && document.readyState == 'complete'"
        wait_until(lambda: self.execute_script(script), self.get_text, timeout=60)

    def navigate_by_keys(self, keys):
        with self.wait_for_navigation():
            self.press_keys(keys)

    def navigate_by_click(self, selector):
        """Click by script. Such a click has no position, so the double-click filter ignores it."""
        with self.wait_for_navigation():
            self.execute_script("document.querySelector(arguments[0]).click()", selector)

    def list_serious_violations(self):
        """Return the axe-core violations whose impact is serious or critical."""
        if not self.execute_script("return 'axe' in window"):
            self.execute_script(_AXE_SCRIPT.read_text())
        script = "return axe.run({resultTypes: ['violations']}).then((r) => r.violations)"
        return [
            (violation["id"], node["html"], node["failureSummary"])
            for violation in self.execute_script(script)
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]

    def list_overflowing_elements(self):
        """Return the root and navigation elements that overflow horizontally."""
        return self.execute_script("""
            return [...document.querySelectorAll("html, nav")]
                .filter((element) => element.scrollWidth > element.clientWidth)
                .map((element) => element.tagName + "." + element.className)
        """)

    def get_text(self):
        script = "return document.readyState == 'complete' ? document.body.innerText : ''"
        return self.execute_script(script)

    def wait_for_text(self, expected):
        wait_until(lambda: expected in self.get_text(), self.get_text, timeout=120)

    def set_viewport(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def set_color_scheme(self, scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})

    def list_console_errors(self):
        """Return script errors, missing assets and Content Security Policy violations."""
        return [entry["message"] for entry in self.get_log("browser")]


@contextmanager
def start_chromium():
    options = ChromeOptions()
    options.accept_insecure_certs = True  # For the reverse proxy on loopback.
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in _FLAGS:
        options.add_argument(flag)
    with Browser(options, ChromeService(shutil.which("chromedriver"))) as browser:
        browser.set_viewport(1280, 900)
        yield browser
