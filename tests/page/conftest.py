from pathlib import Path

import browser
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select


class Reader:
    """Someone with the page in a real browser."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, path, fragment=""):
        self.driver.get("about:blank")
        self.driver.get(Path(path).resolve().as_uri() + fragment)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def the(self, selector):
        return self.all(selector)[0]

    def text(self, selector):
        return self.the(selector).text

    def labels(self):
        return self.driver.execute_script(
            "return [...document.querySelectorAll('#sheet text')].map(t => t.textContent)"
        )

    def label(self, text):
        return self.all("#sheet text")[self.labels().index(text)]

    def button(self, within, text):
        return next(each for each in self.all(f"{within} button") if each.text.startswith(text))

    def act(self):
        return ActionChains(self.driver, duration=0)

    def click(self, text):
        self.act().click(self.label(text)).perform()

    def double_click(self, text):
        self.act().double_click(self.label(text)).perform()

    def press(self, *keys):
        self.act().send_keys(*keys).perform()

    def choose(self, selector, text):
        Select(self.the(selector)).select_by_visible_text(text)

    def place(self):
        return self.driver.execute_script("return document.querySelector('#sheet').getBoundingClientRect().toJSON()")


@pytest.fixture(scope="session")
def driver():
    if browser.MISSING:
        pytest.skip(browser.MISSING)
    with browser.start() as started:
        yield started


@pytest.fixture
def reader(driver):
    yield Reader(driver)
    driver.switch_to.default_content()
    assert [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"] == []
