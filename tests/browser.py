"""A headless Chromium, for the tests of the HTML export and its benchmark."""

import shutil

from selenium import webdriver

PROGRAM = shutil.which("chromium") or shutil.which("google-chrome")
DRIVER = shutil.which("chromedriver")
MISSING = None if PROGRAM and DRIVER else "The HTML export needs chromium and chromedriver on the PATH to be tested."


def start():
    options = webdriver.ChromeOptions()
    options.binary_location = PROGRAM
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    options.add_argument("--window-size=1400,1000")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER))
