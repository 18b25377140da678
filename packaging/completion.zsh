#compdef lockgate
# Zsh completion for lockgate. It reads the commands and flags from --help, so it is never out of date.

local program=$words[1] help
local -a command choices

[[ $words[2] == help && CURRENT -gt 2 ]] && shift words && (( CURRENT-- ))

# A help whose usage has COMMAND in it lists commands: follow the one that was typed, or offer them.
while help=$(${~program} $command --help 2>/dev/null) || return; [[ $help == *' COMMAND ['* ]]; do
    if (( $#command + 2 == CURRENT )); then
        choices=(${(f)"$(sed -nE 's/^  ([a-z]+)  +([^ ].*)/\1:\2/p' <<<$help)"})
        _describe command choices
        return
    fi
    command+=($words[$#command+2])
done

if [[ $PREFIX == -* ]]; then
    compadd -- --help $(sed '/^Example/,$d' <<<$help | grep -E '^ +-' | grep -oE -- '--[a-z][a-z-]*')
else
    _files
fi
