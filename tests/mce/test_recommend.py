import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from samgep import Embedding, InputError, read_table
from samgep.data import write_table
from samgep.mce import Recommender, recommend
from samgep.mce._server import create_app

MARKUP = "=<img src=x onerror=\"document.title='run'\">"
NAMES = {
    "001.0": "Cholera (classical)",
    "NA": "Sodium",
    "None": MARKUP,
    "a&b #1": "Cholera, El Tor",
    "0": "Lone",
}
EMBEDDING = Embedding([*NAMES, "unnamed"], np.array([[1, 0], [0, 2], [1, 2], [3, 1], [0, 0], [-1, 0]]))


def test_seeds_come_first_then_the_nearest_to_their_sum():
    table = recommend(EMBEDDING, ["NA", "001.0", "NA"], top=2, names=NAMES)
    assert table["concept"].tolist() == ["NA", "001.0", "None", "a&b #1"]
    assert table["seed"].tolist() == [True, True, False, False]
    assert table["name"].tolist() == [NAMES[code] for code in table["concept"]]
    np.testing.assert_allclose(table["similarity"], [2 / 5**0.5, 1 / 5**0.5, 1, 0.5**0.5], atol=1e-6)
    assert len(recommend(EMBEDDING, "NA", top=100)) == 6


@pytest.mark.parametrize(
    ("seeds", "message"),
    [(["1", "NA", "x"], "no vector for '1', 'x'"), ([], "at least one"), (["0"], "near '0'")],
)
def test_unusable_seeds_are_named(seeds, message):
    with pytest.raises(InputError, match=message):
        recommend(EMBEDDING, seeds)


def test_search_takes_words_in_any_order_and_an_exact_code_first():
    search = Recommender(EMBEDDING, NAMES).search
    assert search("(CLASS chol")["concept"].tolist() == ["001.0"]
    assert search("na")["concept"].tolist() == ["NA", "unnamed"]
    assert search("nothing").empty


def test_the_api():
    client = TestClient(create_app(Recommender(EMBEDDING, NAMES)), base_url="http://127.0.0.1")
    answer = client.get("/api/recommend", params={"seed": ["NA", "001.0"], "top": 3})
    assert answer.json() == recommend(EMBEDDING, ["NA", "001.0"], 3, NAMES).to_dict("records")
    unknown = client.get("/api/recommend", params={"seed": "x"})
    assert unknown.status_code == 422 and "no vector for 'x'" in unknown.json()["detail"]
    assert client.get("/api/recommend", params={"seed": "NA", "top": 0}).status_code == 422
    assert "'=<img" in client.get("/api/features.csv", params={"seed": "NA"}).text
    assert "/api/search" in client.get("/openapi.json").json()["paths"]
    assert client.get("/", headers={"Host": "another.test"}).status_code == 400


@pytest.fixture
def address(tmp_path):
    EMBEDDING.write(tmp_path / "v.csv")
    write_table(pd.DataFrame(NAMES.items(), columns=["concept", "name"]), tmp_path / "names.csv")
    command = [
        sys.executable,
        *shlex.split("-m samgep mce serve v.csv --names names.csv --port 0"),
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(
                found[0] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line))
            )
        finally:
            server.terminate()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
def test_the_page_in_chromium(address):
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(address)
        codes = page.locator("#ranked td:first-child")

        page.get_by_role("searchbox").fill("el cholera tor")
        page.get_by_role("button", name="a&b #1 Cholera, El Tor").click()
        page.get_by_label("Concepts").fill("2")
        expect(codes).to_have_text(["a&b #1", "001.0", "None"])
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()

        page.get_by_role("row", name="None").get_by_role("button", name="Add").click()
        page.get_by_label("Remove a&b #1").click()
        expect(codes).to_have_text(["None", "NA", "a&b #1"])
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the list").click()
        saved = shutil.copy(download.value.path(), f"{download.value.path()}.csv")
        assert read_table(saved, {"concept": "text"})["concept"].tolist() == ["None", "NA", "a&b #1"]

        page.get_by_role("searchbox").fill("lone")
        page.get_by_label("Remove None").click()
        page.get_by_role("button", name="0 Lone").click()
        expect(page.get_by_role("alert")).to_contain_text("Nothing is near '0'")
        expect(codes).to_have_count(0)
        assert page.title() == "Concept recommender" and not problems
