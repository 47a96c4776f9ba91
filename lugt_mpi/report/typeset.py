"""Plain text, set for Matplotlib, LaTeX and HTML. Our formulas become mathematics, and all else stays text."""

import html
import re
import unicodedata
from collections.abc import Callable

FORMULAS = {  # in the TeX that both Matplotlib and LaTeX read
    "‖∇f(x̄)‖²": r"\|\nabla f(\bar{x})\|^2",
    "‖mean of ∇fᵢ(xᵢ)‖²": r"\|\frac{1}{n}\sum\nabla f_i(x_i)\|^2",
    "‖x̄ − x*‖²": r"\|\bar{x} - x^\ast\|^2",
    "f(x̄) − f*": r"f(\bar{x}) - f^\ast",
    "f(x̄)": r"f(\bar{x})",
    "T_o": "T_o",
    "ℓ₁": r"\ell_1",
    "ρ": r"\rho",
    "λ": r"\lambda",
}
MATHEMATICS = re.compile(
    rf"(?<![\w.])(?:{'|'.join(map(re.escape, FORMULAS))}|(?P<digits>\d(?:\.\d+)?)e(?P<power>[-+]\d\d\d?))(?!\.?\w)"
)

# Only what LaTeX has with no package, in outline fonts, and in both the OT1 and T1 encodings.
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)
GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon phi "
    "chi psi omega"
)
CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P Sigma Sigma T Upsilon Phi X Psi Omega"
SYMBOLS = {"×": "times", "±": "pm", "≤": "leq", "≥": "geq", "≈": "approx", "→": "to", "∞": "infty", "∇": "nabla"}
SYMBOLS |= {"·": "cdot", "‖": "|", "ℓ": "ell", "−": "-", "<": "<", ">": ">"}
SYMBOLS |= {
    chr(ord(first) + index): name
    for first, names in (("α", GREEK), ("Α", CAPITALS))
    for index, name in enumerate(names.split())
}
LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ı": "i"}
LATEX = (
    {mark: f"$\\{name}$" if len(name) > 1 or name == "|" else f"${name}$" for mark, name in SYMBOLS.items()}
    | {letter: f"{{\\{name}}}" for letter, name in LETTERS.items()}
    | {mark: "\\" + mark for mark in "&%#_"}
    | {"$": r"{\char36}", '"': r"\texttt{\char34}", "\\": r"$\backslash$", "{": r"$\{$", "}": r"$\}$", "|": "$|$"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "*": "{*}", "`": "{`}"}
    | {"–": r"\textendash{}", "—": r"\textemdash{}", "‘": "{`}", "’": "'", "“": "{``}", "”": "''"}
)


def latex(text: str) -> str:
    """For pdfLaTeX. A character that its fonts lack is given by its code point."""
    return re.sub("-(?=-)", "-{}", _typeset(text, _tex, _latex_character))  # two hyphens would become a dash


def mathtext(text: str, in_font: Callable[[str], bool]) -> str:
    """For Matplotlib."""

    def character(mark: str) -> str:
        return {"$": r"\$", "\\": LATEX["\\"]}.get(mark, mark if in_font(mark) else _code_point(mark))

    def formula(match: re.Match[str]) -> str:
        return _tex(match).replace(r"^\ast", r"^{\!\ast\!}")  # or it is spaced as an operator

    return _typeset(text, formula, character)


def hypertext(text: str) -> str:
    def formula(match: re.Match[str]) -> str:
        if match["power"]:
            return f"{_factor(match, '×')}10<sup>{int(match['power'])}</sup>".replace("-", "−")
        return match[0].replace("T_o", "<i>T</i><sub>o</sub>")

    return _typeset(text, formula, html.escape)


def _typeset(text: str, formula: Callable[[re.Match[str]], str], character: Callable[[str], str]) -> str:
    text = unicodedata.normalize("NFC", re.sub(r"\s", " ", text))
    pieces, done = [], 0
    for match in MATHEMATICS.finditer(text):
        pieces += [*map(character, text[done : match.start()]), formula(match)]
        done = match.end()
    return "".join([*pieces, *map(character, text[done:])])


def _tex(match: re.Match[str]) -> str:
    if match["power"]:
        return "$" + _factor(match, r"{\times}") + f"10^{{{int(match['power'])}}}$"
    return f"${FORMULAS[match[0]]}$"


def _factor(match: re.Match[str], times: str) -> str:
    return "" if match["digits"] == "1" else match["digits"] + times


def _latex_character(mark: str) -> str:
    if mark in LATEX or " " <= mark <= "~":
        return LATEX.get(mark, mark)
    plain = unicodedata.normalize("NFKD", mark)
    if plain == mark:
        return _code_point(mark).replace("[", "{[}")
    if plain[0].isalpha() and plain[1:2] in ACCENTS:  # TeX cannot stack a second one
        letter = r"\i" if plain[0] == "i" and plain[1] < "\u0323" else _latex_character(plain[0])
        return f"\\{ACCENTS[plain[1]]}{{{letter}}}"
    text = "".join(_latex_character(part) for part in plain if not unicodedata.combining(part))
    shift = {"<super>": "superscript", "<sub>": "subscript"}.get(unicodedata.decomposition(mark).partition(" ")[0])
    return f"\\text{shift}{{{text}}}" if shift else text


def _code_point(mark: str) -> str:
    return f"[U+{ord(mark):04X}]"
