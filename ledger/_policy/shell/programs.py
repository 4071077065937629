"""What we know of common programs. One that is not listed is read by the usual conventions."""

OPTIONS = {
    # `|` joins the spellings of one option, and `=` ends one that takes a value. A list need not be complete.
    "rm": "-r|-R|--recursive -f|--force -d|--dir -v|--verbose --no-preserve-root",
    "cp": "-r|-R|--recursive -f|--force -a|--archive",
    "mv": "-f|--force",
    "ln": "-s|--symbolic -f|--force",
    "make": "-C|--directory= -f|--file= -j|--jobs= -n|--dry-run",
    "chmod": "-R|--recursive",
    "chown": "-R|--recursive",
    "chgrp": "-R|--recursive",
    "sed": "-i|--in-place -n|--quiet|--silent -e|--expression= -f|--file=",
    "grep": "-r|-R|--recursive -e|--regexp= -f|--file= -A= -B= -C= -m=",
    "head": "-n|--lines= -c|--bytes=",
    "tail": "-n|--lines= -c|--bytes= -f|--follow",
    "kill": "-9|-KILL|-SIGKILL",
    "pkill": "-9|-KILL|-SIGKILL -f|--full",
    "killall": "-9|-KILL|-SIGKILL",
    "rsync": "-r|--recursive -a|--archive -n|--dry-run -e|--rsh=",
    "curl": "-X|--request= -d|--data|--data-raw|--data-binary|--data-urlencode= -F|--form= -T|--upload-file= "
    "-H|--header= -o|--output= -u|--user= -w|--write-out= -k|--insecure -L|--location",
    "psql": "-c|--command= -f|--file= -h|--host= -d|--dbname= -U|--username= -p|--port=",
    "mysql": "-e|--execute= -h|--host= -u|--user= -D|--database=",
    "git": "-C= -c= --git-dir= --work-tree= -P|--no-pager",
    "git add": "-A|--all -f|--force -u|--update",
    "git branch": "-d|--delete -f|--force -m|--move",
    "git checkout": "-f|--force -b= -B=",
    "git clean": "-f|--force -n|--dry-run -e|--exclude=",
    "git commit": "-n|--no-verify -a|--all --amend -m|--message= -F|--file= -C= -c= --author= --date= --fixup=",
    "git push": "-f|--force --force-with-lease -d|--delete -u|--set-upstream -n|--dry-run --mirror --no-verify "
    "-o|--push-option=",
    "git rebase": "-i|--interactive",
    "git reset": "--hard",
    "git rm": "-f|--force",
    "git stash": "-m|--message=",
    "git switch": "-f|--force|--discard-changes -c|--create=",
    "git tag": "-d|--delete -f|--force -m|--message=",
    "gh": "-R|--repo= -X|--method= -b|--body= -t|--title=",
    "kubectl": "-n|--namespace= -A|--all-namespaces --all -l|--selector= -o|--output= -c|--container= --context=",
    "helm": "-n|--namespace= --kube-context=",
    "terraform": "-auto-approve|--auto-approve -destroy|--destroy",
    "npm": "-g|--global -f|--force -w|--workspace= --prefix= -y|--yes",
    "pnpm": "-g|--global -F|--filter= -C|--dir=",
    "pip": "-U|--upgrade -r|--requirement= -e|--editable= -i|--index-url=",
    "apt": "-y|--yes|--assume-yes",
    "apt-get": "-y|--yes|--assume-yes",
    "docker": "-H|--host= --context= -f|--force -a|--all",
    "docker compose": "-f|--file= -p|--project-name= --profile= --env-file=",
    "docker compose down": "-v|--volumes",
    "docker compose exec": "-T -d -i -t -e|--env= -u|--user= -w|--workdir=",
    "docker compose run": "-T -d --rm -e|--env= -u|--user= -w|--workdir= -v|--volume=",
    "docker exec": "-i -t -d -e|--env= -u|--user= -w|--workdir=",
    "docker run": "-i -t -d --rm --privileged -e|--env= -u|--user= -w|--workdir= -v|--volume= -p|--publish= "
    "--name= --network|--net= --env-file= --mount= --platform=",
    "env": "-i|--ignore-environment -0|--null -v|--debug -u|--unset= -C|--chdir=",
    "sudo": "-A|--askpass -E|--preserve-env -H|--set-home -n|--non-interactive -i|--login -s|--shell -S|--stdin "
    "-k -P -b|--background -u|--user= -g|--group= -p|--prompt= -D|--chdir=",
    "doas": "-n -s -u=",
    "exec": "-c -l -a=",
    "command": "-p",
    "xargs": "-0|--null -r|--no-run-if-empty -t|--verbose -p|--interactive -x|--exit -o -i|--replace -I= -J= "
    "-n|--max-args= -P|--max-procs= -L= -d|--delimiter= -a|--arg-file= -s= -E=",
    "parallel": "-k|--keep-order -0|--null -X --bar --eta --progress -j|--jobs=",
    "timeout": "-s|--signal= -k|--kill-after= -v|--verbose --foreground --preserve-status",
    "time": "-p -v|--verbose -l -f|--format= -o|--output=",
    "nice": "-n|--adjustment=",
    "ionice": "-t|--ignore -c|--class= -n|--classdata= -p|--pid=",
    "stdbuf": "-i|--input= -o|--output= -e|--error=",
    "setsid": "-c|--ctty -f|--fork -w|--wait",
    "taskset": "-a|--all-tasks -c|--cpu-list -p|--pid=",
    "strace": "-f -c -t -T -e= -o= -p= -s=",
    "watch": "-d -t -c -x -n|--interval=",
    "flock": "-n|--nonblock -s|--shared -x|-e|--exclusive -w|--timeout=",
    "ssh": "-t -T -n -q -v -A -C -X -Y -4 -6 -N -f -i= -p= -o= -l= -F= -J= -L= -R= -D=",
    "python": "-m -u -B -I -O -c= -W= -X=",
    "node": "-e|--eval= -p|--print= -r|--require=",
    "npx": "-y|--yes -p|--package=",
    "uv": "-q|--quiet --frozen --locked --no-sync -m|--module -p|--python= --project= --directory= --package= "
    "--with= --from= --extra= --group= --env-file=",
    "uvx": "-p|--python= --from= --with=",
    "poetry": "-C|--directory= -P|--project=",
    **dict.fromkeys(("conda", "mamba", "micromamba"), "-n|--name= -p|--prefix= --no-capture-output"),
}

ALIASES = {
    **dict.fromkeys(("npm i", "npm add"), "npm install"),
    **dict.fromkeys(("npm rm", "npm remove", "npm un"), "npm uninstall"),
    "npm run-script": "npm run",
    "pnpm i": "pnpm install",
    "docker-compose": "docker compose",
    "docker image rm": "docker rmi",
    "docker image push": "docker push",
    **{f"docker container {verb}": f"docker {verb}" for verb in ("rm", "run", "exec", "kill", "stop")},
}

SIGNAL_OPTIONS = {"kill": "-s|-n|--signal", "killall": "-s|--signal", "pkill": "--signal"}
"""`kill -s HUP` is `kill -HUP`."""

FOLDER_WALKERS = frozenset(
    (
        *("cp", "mv", "rm", "ln", "scp", "rsync", "tar", "zip", "7z", "ditto", "rclone", "diff", "chmod", "chown"),
        *("chgrp", "find", "grep", "rg", "git add", "git rm", "git mv", "docker cp", "kubectl cp", "aws s3"),
    )
)
"""Given a folder, they reach all that is in it."""

WHOLE_WORD_OPTIONS = frozenset(("find", "terraform", "tofu", "go", "java", "gcc", "clang", "openssl", "ffmpeg"))
"""For these, `-name` is one option and not four."""

WITHOUT_SUBCOMMANDS = frozenset(
    (
        *("rm", "rmdir", "shred", "cp", "mv", "ln", "chmod", "chown", "chgrp", "touch", "mkdir", "truncate", "tee"),
        *("cat", "head", "tail", "less", "more", "grep", "rg", "sed", "awk", "ls", "find", "tar", "zip", "diff"),
        *("scp", "rsync", "curl", "wget", "kill", "pkill", "killall", "printenv", "dropdb", "psql", "mysql"),
        *("make", "rake", "mvn", "gradle", "gradlew"),
    )
)
"""Their first operand is no more special than the others."""

SETTING_FIRST = frozenset(("chmod", "chown", "chgrp"))
"""Their first operand says what to set, and all the others are files."""

SHELLS = frozenset(("sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"))

SCRIPT_FIRST = SHELLS | {"python", "node", "ruby", "perl"}
"""Their first operand is a script, and the others are its arguments."""

RUNNERS = {
    # Each runs a command, which comes after its options and this many operands.
    **dict.fromkeys(("env", "sudo", "doas", "command", "builtin", "exec", "coproc", "time", "nohup", "nice"), 0),
    **dict.fromkeys(("ionice", "setsid", "stdbuf", "unshare", "nsenter", "strace", "ltrace", "busybox"), 0),
    **dict.fromkeys(("xargs", "parallel", "watch", "runuser", "caffeinate", "unbuffer", "xvfb-run", "fakeroot"), 0),
    **dict.fromkeys(("systemd-run", "valgrind", "cross-env", "dotenv", "npx", "pnpx", "bunx", "uvx", "corepack"), 0),
    **dict.fromkeys(("uv tool run", "npm x", "pnpm dlx", "yarn dlx", "bun x", "git bisect run"), 0),
    **{f"{name} run": 0 for name in ("uv", "poetry", "pipenv", "pdm", "hatch", "rye", "pixi", "pipx", "coverage")},
    **{f"{name} run": 0 for name in ("conda", "mamba", "micromamba", "dotenv", "dotenvx", "doppler", "op", "devbox")},
    **{f"{name} exec": 0 for name in ("npm", "pnpm", "yarn", "bundle", "asdf", "pyenv", "rbenv", "nodenv", "fnm")},
    **dict.fromkeys(("mise exec", "mise x", "git submodule foreach"), 0),
    **dict.fromkeys(("timeout", "gtimeout", "chrt", "taskset", "chroot", "flock", "ssh", "gosu", "rustup run"), 1),
    **dict.fromkeys(("direnv exec", "aws-vault exec", "kubectl exec", "podman exec", "podman run"), 1),
    **dict.fromkeys(("docker exec", "docker run", "docker compose exec", "docker compose run"), 1),
}

SYSTEM_RUNNERS = frozenset(
    (
        *("env", "sudo", "doas", "command", "builtin", "exec", "coproc", "time", "nohup", "nice", "ionice", "setsid"),
        *("stdbuf", "unshare", "nsenter", "strace", "busybox", "xargs", "parallel", "watch", "runuser", "timeout"),
        *("chrt", "taskset", "chroot", "flock", "ssh"),
    )
)
"""They have few options, so one that we do not know is rare enough to fail closed on both ways to read it."""

INTERPRETERS = frozenset(("python", "node", "ruby", "perl", "yarn", "pnpm", "bun", "yarn run", "bun run"))
"""Their first operand may be a script, a module or a package's program, which is then a command too."""

OWN_SUBCOMMANDS = frozenset(("publish", "install", "add", "remove", "rm", "link", "unlink", "patch", "ls", "env"))
"""As the first operand of one of those, these are not the programs of that name."""

JOINERS = frozenset(("ssh", "watch", "parallel", "git submodule foreach"))
"""Runners that join the command's words, and give them to a shell."""

TAKE_SHELL_TEXT = frozenset(("su", "runuser", "script", "flock", "npx", "mise", "nix-shell", "ssh"))
"""An option of theirs, such as `-c`, holds shell text."""
