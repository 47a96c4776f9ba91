import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from lugt_mpi.report.style import for_print, literal
from lugt_mpi.report.tables import Table
from lugt_mpi.report.typeset import FORMULAS, LATEX, hypertext, latex

HOSTILE = r"a_b 5% & #1 $x$ \input{z} ~^ -- <|> [1] *"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("T_o = 5, ρ = 1e-05", r"$T_o$ = 5, $\rho$ = $10^{-5}$"),
        ("2.5e+07", r"$2.5{\times}10^{7}$"),
        ("my_T_o run1e-05 1e-05.csv", r"my\_T\_o run1e-05 1e-05.csv"),
        ("Erdős–Rényi", r"Erd\H{o}s\textendash{}R\'{e}nyi"),
        ("βΩ x² 中", r"$\beta$$\Omega$ x\textsuperscript{2} {[}U+4E2D]"),
    ],
)
def test_latex(text, expected):
    assert latex(text) == expected


def test_html():
    assert hypertext("<T_o> 3e-07") == "&lt;<i>T</i><sub>o</sub>&gt; 3×10<sup>−7</sup>"


@pytest.mark.filterwarnings("error")
@given(st.lists(st.sampled_from([*"$\\{}_^% é中😀\n\0", *FORMULAS, "1e-05"]) | st.text(max_size=2), max_size=6))
@example(["\\", "ρ", "$"])
@example([HOSTILE, " T_o"])
def test_matplotlib_sets_any_text_with_no_missing_glyph(pieces):
    with for_print():
        figure = Figure(figsize=(1, 1))
        text = figure.text(0, 0, literal("x " + "".join(pieces)))
        assert text.get_window_extent().width > 0


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")
def test_pdflatex_compiles_a_table_with_no_package_and_no_bitmap_font(here):
    letters = "".join(map(chr, [*range(0x250), *range(0x370, 0x430), *range(0x1E00, 0x2200), 0x4E2D, 0x1F600]))
    texts = [
        HOSTILE,
        "[first",
        "*first",
        *FORMULAS,
        *LATEX,
        *(letters[at : at + 20] for at in range(0, len(letters), 20)),
    ]
    Path("table.tex").write_text(Table("table", ["× best", "ρ"], [[text, 1.5e-7] for text in texts]).latex())
    Path("paper.tex").write_text(r"\documentclass{article}\begin{document}\input{table}\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    assert done.returncode == 0, done.stdout[-1500:]
    log = Path("paper.log").read_text(errors="replace").replace("\n", "")
    assert "Missing character" not in log
    assert ".pfb>" in log
    assert "pk>" not in log
