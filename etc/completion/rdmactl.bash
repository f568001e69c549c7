# shellcheck shell=bash
# Bash completion for rdmactl, which lists the candidates itself.

_rdmactl() {
  local word words=() current=${COMP_WORDS[COMP_CWORD]}
  # Bash splits --user=alice into three words.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do [[ $word == = ]] || words+=("$word"); done
  [[ $current != = ]] || current=
  mapfile -t COMPREPLY < <(rdmactl complete -- "${words[@]}" "$current" 2>/dev/null)
  case ${COMPREPLY[0]:-} in
    :host) word=hostname ;;
    :dir) word=directory ;;
    :user | :group | :file) word=${COMPREPLY[0]#:} ;;
    *) return ;;
  esac
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen -A "$word" -- "$current")
}
complete -F _rdmactl rdmactl
