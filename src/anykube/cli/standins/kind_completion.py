"""Completion scripts. Each asks the stand-in what may follow the words before the cursor."""

from collections.abc import Callable

from anykube.cli.standins.flags import Given

REQUEST = "__next-words"

_BASH = f"""\
_kind_standin() {{
    local word
    COMPREPLY=()
    for word in $(kind {REQUEST} "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"); do
        if [[ $word == "${{COMP_WORDS[COMP_CWORD]}}"* && ($word != -* || -n ${{COMP_WORDS[COMP_CWORD]}}) ]]; then
            COMPREPLY+=("$word")
        fi
    done
}}
complete -o default -F _kind_standin kind"""

SCRIPTS = {
    "bash": _BASH,
    "zsh": f"""\
#compdef kind
_kind() {{ compadd -- $(kind {REQUEST} "${{(@)words[2,CURRENT-1]}}") || _files }}
if [[ $funcstack[1] == _kind ]]; then _kind; else compdef _kind kind; fi""",
    "fish": f"complete --command kind --arguments '(kind {REQUEST} (commandline -opc)[2..-1])'",
    "powershell": f"""\
Register-ArgumentCompleter -Native -CommandName kind -ScriptBlock {{
    param($typed, $line, $cursor)
    $before = $line.CommandElements | Select-Object -Skip 1 | Where-Object {{ $_.Extent.EndOffset -lt $cursor }}
    kind {REQUEST} @($before | ForEach-Object {{ "$_" }}) | Where-Object {{ $_ -and $_.StartsWith($typed) }}
}}""",
}


def printer(shell: str) -> Callable[[Given], None]:
    return lambda _: print(SCRIPTS[shell])
