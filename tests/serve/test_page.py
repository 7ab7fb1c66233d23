"""The server's page, in a real browser."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import serving

from nmtkit import Translator

SENTENCE = "Der Hund sieht die Katze."
KEY = "open sesame"
FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def use_the_keyboard(page, wanted):
    expect(page.get_by_label("Text to translate")).to_be_focused()
    expect(page.get_by_label("Translate into")).to_have_value("en")
    page.keyboard.type(SENTENCE)
    expect(page.get_by_role("alert")).to_contain_text("key")
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Tab")
    expect(page.get_by_label("Translate from")).to_be_focused()
    expect(page.get_by_role("status")).to_have_text(wanted)
    expect(page.get_by_role("alert")).to_be_empty()


def light_aligned_words(page):
    word = page.locator("#target span").nth(1)
    word.hover()
    expect(word).to_have_class("lit")
    partner = page.locator("#mirror .lit").first.element_handle()
    page.mouse.move(0, 0)
    expect(page.locator(".lit")).to_have_count(0)
    partner.hover(force=True)  # it lies under the text area
    expect(word).to_have_class("lit")


def keep_text_as_text(page):
    markup = '😀 Der Hund. `<img src=x onerror="document.title=1">`'
    page.get_by_label("Text to translate").fill(markup)
    expect(page.get_by_role("status")).to_contain_text("<img src=x")
    expect(page.locator("#mirror span", has_text="Hund")).to_have_text(["Hund."])
    expect(page.locator("#mirror")).to_have_text(markup)
    expect(page.locator("img")).to_have_count(0)


def drop_files(page, wanted):
    files = page.evaluate_handle(
        """text => {
            const data = new DataTransfer();
            data.items.add(new File([text], "<b>notes.txt"));
            data.items.add(new File(["{"], "broken.json"));
            return data;
        }""",
        SENTENCE,
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})
    expect(page.locator(".failed")).to_contain_text("broken.json")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download <b>notes.txt").click()
    assert Path(download.value.path()).read_text() == wanted


def fit_a_phone_in_the_dark(page):
    page.set_viewport_size({"width": 340, "height": 640})
    page.emulate_media(color_scheme="dark")
    source, target = (page.locator(pane).bounding_box() for pane in ("#source", "#target"))
    assert target["y"] > source["y"] + source["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 26)")


def test_a_visit_to_the_page(trained):
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    (wanted,) = Translator.load(trained).translate([SENTENCE])
    expect.set_options(timeout=30_000)
    with serving(trained, "--api-key", KEY) as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        addresses, errors = [], []
        page.on("request", lambda request: addresses.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(server.url)
        use_the_keyboard(page, wanted)
        light_aligned_words(page)
        keep_text_as_text(page)
        drop_files(page, wanted)
        fit_a_phone_in_the_dark(page)
    assert not errors
    assert {address.split("/")[2] for address in addresses} == {f"127.0.0.1:{server.port}"}
