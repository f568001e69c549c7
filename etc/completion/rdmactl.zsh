#compdef rdmactl
# Zsh completion for rdmactl, which lists the candidates itself.

local -a found
found=(${(f)"$(rdmactl complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
case $found[1] in
  :host) _hosts ;;
  :user) _users ;;
  :group) _groups ;;
  :file) _files ;;
  :dir) _files -/ ;;
  *) compadd -a found ;;
esac
