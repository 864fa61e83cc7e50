import os
import shutil
import subprocess
from datetime import datetime

import pandas as pd
import pytest

from samgep import InputError
from samgep.data import read_table

SCRIPT = r"""
day <- c("2020-07-01", NA, "9999-12-31")
d <- data.frame(n = 1:3, date = as.Date(day))
d$idate <- structure(as.integer(d$date), class = c("IDate", "Date"))
d$tokyo <- as.POSIXct(day, tz = "Asia/Tokyo")
d$york <- as.POSIXct(day, tz = "America/New_York")
d$local <- as.POSIXct(day)
d$from_date <- as.POSIXct(d$date)
d$lt <- strptime(day, "%Y-%m-%d", tz = "Europe/Paris")
d$overflowed <- d$lt; d$overflowed$mon <- d$lt$mon - 12L; d$overflowed$year <- d$lt$year + 1L
d$infinite <- d$date; d$infinite[3] <- structure(Inf, class = "Date")
d$as_is <- I(d$date)
d$month <- structure(c(2020.5, NA, Inf), class = "yearmon")
saveRDS(d, "dates.rds"); saveRDS(d, "ascii.rds", ascii = TRUE)

d <- data.frame(arm = factor(c("low", NA, "placebo"), c("placebo", "low", "high")), x = c(1, 2, 6))
d$grade <- ordered(c(10, 2, 2))
d$scaled <- scale(d$x, scale = FALSE)
d$codes <- matrix(1:6, 3, dimnames = list(NULL, c("a", "b")))
d$inner <- data.frame(y = c(TRUE, NA, FALSE))
d$wait <- as.difftime(c(1, 2, NA), units = "weeks")
d$sex <- structure(c(2, 1, 2), labels = c(male = 1, female = 2), class = c("haven_labelled", "double"))
d$word <- c(iconv("fi\u00e8vre", "UTF-8", "latin1"), "\u00b5g", NA)
d$notes <- list(1:2, "a", sum)
d$z <- 1i
d$spelled <- as.character(c(0.1 + 0.2, NA, 7)); d$id <- as.character(c(100000L, NA, 7L))
saveRDS(d, "columns.rds", compress = "xz"); saveRDS(list(1, list(table = d)), "list.rds", version = 2)

twice <- compiler::cmpfun(function(v) v * 2)
adder <- (function(n, unused) function(v) v + n)(2, stop())
fit <- glm(x ~ 1, poisson, d)
bytes <- structure(as.raw(1:5), note = "kept")
spaces <- list(.BaseNamespaceEnv, as.environment("package:stats"), new.env(), paste, quote(a + b))
setClass("Thing", representation(a = "numeric")); thing <- new("Thing", a = 1)
made <- setRefClass("Made", fields = "a")$new()
for (i in 1:1200) assign(paste0("v", i), i)
other <- data.frame(unrelated = 1); zlast <- d
rm(d); suppressWarnings(save.image("work.RData"))
save(twice, file = "empty.RData")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not shutil.which("Rscript") and not os.environ.get("CI"):
        pytest.skip("needs R")
    folder = tmp_path_factory.mktemp("r")
    (folder / "make.R").write_text(SCRIPT)
    subprocess.run(["Rscript", "make.R"], cwd=folder, check=True, env=os.environ | {"TZ": "America/Denver"})
    return folder


@pytest.mark.parametrize("name", ["dates.rds", "ascii.rds"])
def test_every_date_class_gives_the_day_that_r_shows(folder, monkeypatch, name):
    monkeypatch.setenv("TZ", "America/Denver")
    columns = list(read_table(folder / name))[1:]
    table = read_table(folder / name, dict.fromkeys(columns, "time"))
    assert len(columns) == 11
    for column in columns:
        assert table[column].tolist() == [datetime(2020, 7, 1), pd.NaT, datetime(9999, 12, 31)], column


@pytest.mark.parametrize("name", ["columns.rds", "list.rds", "work.RData"])
def test_a_table_among_other_objects_keeps_all_its_columns(folder, name):
    table = read_table(folder / name, {"arm": "auto", "wait": "time"})
    assert table["arm"].cat.categories.tolist() == ["placebo", "low", "high"]
    assert table["grade"].cat.ordered and table["grade"].cat.categories.tolist() == ["2", "10"]
    assert table.drop(columns=["notes", "z"]).iloc[0].to_dict() == {
        "arm": "low",
        "x": 1,
        "grade": "10",
        "scaled": -2,
        "codes.a": 1,
        "codes.b": 4,
        "inner.y": True,
        "wait": 7,
        "sex": "female",
        "word": "fièvre",
        "spelled": "0.3",
        "id": "100000",
    }
    assert table["word"][1] == "µg" and table.loc[1, ["arm", "inner.y", "spelled", "id"]].isna().all()


def test_a_factor_as_a_number_is_its_level_and_not_its_position(folder):
    table = read_table(folder / "columns.rds", {"grade": "number", "wait": "number"}, others=None)
    assert table.iloc[0].tolist() == [10, 1]


def test_what_cannot_be_used_is_named(folder):
    with pytest.raises(InputError, match="'notes': it holds a list"):
        read_table(folder / "columns.rds", {"notes": "text"})
    with pytest.raises(InputError, match="holds no table"):
        read_table(folder / "empty.RData")
    with pytest.raises(InputError, match="'other', 'zlast'"):
        read_table(folder / "work.RData")
