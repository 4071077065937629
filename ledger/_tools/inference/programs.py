"""What common programs do to the world. Of one that is not listed, nothing is inferred."""

from typing import Literal, NamedTuple

from ledger._tools.inference.forms import Form, names

# No text matches these in two ways, or a long script would take for ever to refuse.
_BRACKET = r"\[(?:\^\]|\^(?!\])|\]|(?![]^]))(?:\[:\w+:\]|[^][\n])*\]"
_ADDRESS = rf"(?:[+~]?\d+(?:~\d+)?|\$|/(?:\\.|{_BRACKET}|[^/\\[\n])*/I?)"
_SUBSTITUTE = "|".join(
    rf"s{mark}(?:\\.|{_BRACKET}|[^{mark}\\[\n])*{mark}(?:\\.|[^{mark}\\\n])*{mark}[gpiI\d]*"
    for mark in ("/", r"\|", "#", ",", "@", ":")
)
_SED_STEP = rf"(?:{_ADDRESS}(?:, ?{_ADDRESS})? ?!?)?(?:\{{|(?:[pPdDqnN=l}}]|{_SUBSTITUTE})(?![^\s;}}]))"
_SED_PRINTS = rf"[\s;]*(?:{_SED_STEP}[\s;]*)*"
_AWK_ACTS = r"(?s)system|getline|@|\A(?:(?!print).)*print.*[>|]"
_LISTS_REFS = "-l --list --contains --no-contains --merged --no-merged --points-at"
_SHOWS_REFS = f"{_LISTS_REFS} --sort= --format= --color --no-color --column -i"
_SHOWS_BRANCHES = f"{_SHOWS_REFS} -a --all -r --remotes -v --verbose --show-current"
_READS_CONFIG = "--get --get-all --get-regexp -l --list"
_SHOWS_CONFIG = f"{_READS_CONFIG} --global --local --system --worktree --show-origin --show-scope --bool -f= --file="
_SHOWS_API = "-q= --jq= -t= --template= -H= --header= --paginate --slurp -i --include --silent --hostname="
_API_FIELDS = "-f= -F= --field= --raw-field="

_LOOKERS: dict[str, tuple[Form, ...]] = {
    # The shell's own, which change nothing outside it.
    "cd|pushd|popd|pwd|echo|printf|true|false|:|test|[|[[|read|export|unset|local|set|exit|break|continue|type, "
    "sleep|wait, "
    "ls|cat|head|tail|wc|grep|egrep|fgrep|zgrep|zcat|cut|tr|rev|nl|tac|paste|join|comm|column|fold|expand|seq, "
    "diff|cmp|stat|du|df|basename|dirname|realpath|readlink|which|whereis|whoami|id|groups|uname|uptime|nproc, "
    "od|hexdump|strings|md5|md5sum|shasum|sha1sum|sha256sum|sha512sum|cksum|jq|expr|printenv|ps|pgrep|lsof|free, "
    "uuidgen|sw_vers|dig|nslookup|host|ping, "
    "git status|rev-parse|ls-files|ls-tree|cat-file|merge-base|show-ref|for-each-ref|describe|name-rev|version, "
    "git check-ignore|check-attr|check-ref-format|count-objects|cherry|show-branch, git worktree list, "
    "git remote get-url|show, git notes list|show, git submodule status, git config get|list, "
    "go version|doc, npm ls|list|view|outdated, pip list|show|freeze, uv pip list|show|freeze, mise ls|which, "
    "docker ps|images|logs|inspect|version|info, docker compose ps|logs, kubectl get|describe|logs|top|version, "
    "systemctl status|is-active, brew list|info": (Form(),),
    "git log|show|diff|diff-tree|diff-index|diff-files|rev-list|shortlog|blame|range-diff|whatchanged, "
    "git stash list|show, git reflog show": (Form(unless="--output --ext-diff"),),
    "git grep": (Form(unless="-O --open-files-in-pager"),),
    "git ls-remote": (Form(unless="-u --upload-pack --exec"),),
    "git fsck": (Form(unless="--lost-found"),),
    "git reflog": (Form(unless="--output", never=r"\A(?:expire|delete|drop|write)\Z"),),
    "git branch": (Form(only=_SHOWS_BRANCHES, most=0), Form(only=_SHOWS_BRANCHES, needs=_LISTS_REFS)),
    "git tag": (Form(only=f"{_SHOWS_REFS} -n", most=0), Form(only=f"{_SHOWS_REFS} -n", needs=_LISTS_REFS)),
    "git remote": (Form(only="-v --verbose", most=0),),
    "git symbolic-ref": (Form(only="--short -q --quiet", most=1),),
    "git config": (
        Form(only=_SHOWS_CONFIG, options_first=True, most=1, never=r"\Aedit\Z"),
        Form(only=_SHOWS_CONFIG, options_first=True, needs=_READS_CONFIG),
    ),
    "git|node|python|ruby|npm|pnpm|yarn|cargo|rustc|uv|pip|gh|docker|make|mise|ruff|mypy|pytest|golangci-lint": (
        Form(only="--version", needs="--version", most=0),
    ),
    "gh pr view|list|diff|checks|status, gh issue view|list|status, gh run view|list|watch, gh auth status, "
    "gh repo|release|workflow|gist view|list, gh label list, gh search code|commits|issues|prs|repos": (Form(),),
    "gh api": (
        Form(only=f"{_SHOWS_API} -X=GET --method=GET"),
        Form(only=f"{_SHOWS_API} {_API_FIELDS} -X=GET --method=GET", needs="-X --method"),
    ),
    "gh api graphql": (Form(only=f"{_SHOWS_API} {_API_FIELDS}", never=r"(?s)mutation|=@|\Aquery=.*\x05"),),
    "curl": (
        Form(
            only="-s --silent -S --show-error -L --location -f --fail -i --include -I --head -k --insecure -v "
            "--compressed -H= --header= -A= -u= -m= --max-time= --connect-timeout= --retry= -w= --write-out= "
            "-X=GET --request=GET -o=/dev/null --output=/dev/null",
            never=r"%output|\A(?!https?:)\w+://",
        ),
    ),
    "find": (Form(unless="-delete -fprint -fprint0 -fprintf -fls"),),
    "fd": (Form(unless="-x -X --exec --exec-batch"),),
    "rg": (Form(unless="--pre --hostname-bin"),),
    "sed": (Form(only="-n --quiet -E -r -s -u -z -e=", script=_SED_PRINTS),),
    "awk|gawk": (Form(only="-F= -v=", never=_AWK_ACTS, script="(?s).*"),),
    "sort": (Form(unless="-o --output --compress-program"),),
    "uniq": (Form(only="-c -d -u -i -f= -s= -w=", most=1),),
    "xxd": (Form(only="-p -b -u -l= -s= -c= -g=", most=1),),
    "base64": (Form(only="-d -D --decode -w=", most=1),),
    "tree": (Form(unless="-o -R"),),
    "file": (Form(unless="-C --compile"),),
    "yq": (Form(unless="-i --inplace --in-place -s --split-exp"),),
    "date": (Form(only="-u -R -I -Iseconds -d= -r=", never=r"\A\d"),),
    "hostname": (Form(only="-s -f -I", most=0),),
    "tee": (Form(most=0),),
    "gofmt": (Form(only="-l -d -s -e"),),
    "go env": (Form(only="-json"),),
    "go list": (Form(only="-m -json -deps -f= -tags="),),
    "unzip": (Form(only="-l", needs="-l"),),
    "tar": (Form(only="-t -v -z -j -J -f=", needs="-t", script=r"(?!\w+\Z).*"),),
    "sh|bash|zsh|dash": (Form(only="-c -l -e -u", needs="-c", options_first=True, most=1),),
}
LOOKERS = {name: forms for listed, forms in _LOOKERS.items() for name in names(listed)}
"""They only look, if their arguments have one of these forms and what they start in turn only looks too."""

BEFORE_SUBCOMMAND = Form(
    only="-C= -P --no-pager --no-optional-locks --git-dir= --work-tree= -R= --repo= -n= --namespace= --context="
)
"""The options that change no more than where a program looks."""

PASSERS = {
    "time": "-p",
    "timeout": "-s -k --foreground --preserve-status",
    "nice": "-n",
    "env": "-i -u -C",
    "command": "-v -V -p",
    "xargs": "-0 -r -t -I -n -P -L -d",
}
"""With these options, they do nothing but start another command."""

STEERING_VARIABLES = (
    r"\w*PATH|HOME|IFS|ENV|SHELL\w*|PS4|\w*PAGER|\w*EDITOR|\w*BROWSER|VISUAL|GO(?:ENV|ROOT|TOOLCHAIN)|\w*(?:FLAGS|OPTIONS)"
    r"|(?:BASH|LD|DYLD|GIT|XDG|SSH|CURL|ZDOT|LESS|SSL|KUBE|NPM|npm_|PIP|PYTHON|TAR_)\w*"
)
"""Setting one can make a program that looks run or write something else."""

NETWORK = frozenset(
    names(
        "curl|wget|http|https|ssh|scp|sftp|ftp|telnet|nc|ping|dig|nslookup|host|traceroute|gh|glab, "
        "aws|gcloud|gsutil|az|kubectl|rclone|vercel|netlify|flyctl|heroku|wrangler|twine, "
        "git push|fetch|pull|clone|ls-remote, git remote update|show|prune, git submodule update|add, "
        "git lfs push|pull|fetch, gt submit|sync|get, "
        "npm|pnpm|yarn|bun install|ci|add|update|upgrade|publish|unpublish|view|info|outdated|audit|dlx, "
        "pip install|download|index, pipx install|run, uv add|sync|lock|publish, uv pip|tool|python install, uvx, "
        "poetry|pdm|pipenv install|add|update|lock|publish, conda|mamba|micromamba install|create|update, "
        "go get, go mod download|tidy, cargo install|fetch|update|add|publish|search, rustup install|update, "
        "gem install|push|update, bundle|composer install|update, composer require, dotnet restore, "
        "dotnet nuget push, mvn deploy, apt|apt-get|dnf|yum|apk|brew install|add|update|upgrade, mise install, "
        "docker|podman push|pull|login|search, docker compose push|pull, helm install|upgrade|push|pull, "
        "terraform|tofu init|plan|apply|destroy"
    )
)
NETWORK_IF = {"rsync": r"\A[\w.@-]+:", "go install": "@", "go run": r"\A[\w./-]+@"}
"""They use the network if an argument holds this pattern."""

ELSEWHERE = frozenset(("ssh", "docker", "docker-compose", "podman", "kubectl", "chroot"))
"""The files that their commands name are not this machine's."""


class Writer(NamedTuple):
    which: Literal["all", "last", "after first", "none"] = "all"
    """The operands that it changes."""
    valued: str = ""
    """Its other options that take a value."""
    to: str = ""
    """Options whose value it changes. With one, its `last` operand is only read."""
    needs: str = ""
    """Without one of these options it changes no operand."""
    unless: str = ""


_WRITERS = {
    "rm|rmdir|unlink|tee": Writer(),
    "git rm|mv": Writer(unless="-n --dry-run --cached"),
    "git restore": Writer(valued="-s= --source=", unless="-S --staged"),
    "mv": Writer(to="-t= --target-directory="),
    "cp|ln": Writer("last", to="-t= --target-directory="),
    "touch": Writer(valued="-d= -t= -r="),
    "mkdir": Writer(valued="-m="),
    "truncate|shred": Writer(valued="-s= -r= -n="),
    "chmod|chown|chgrp": Writer("after first"),
    "sed": Writer("after first", valued="-e= -f= --expression=", needs="-i --in-place"),
    "perl": Writer("after first", valued="-e= -E=", needs="-i"),
    "gofmt|goimports": Writer(valued="-r= -local=", needs="-w"),
    "prettier": Writer(valued="--config=", needs="-w --write"),
    "sort|curl": Writer("none", valued="-H= -d= -X= -w= -u= -t= -k=", to="-o= --output="),
    "wget": Writer("none", to="-O= --output-document="),
    "go build": Writer("none", valued="-tags= -ldflags= -mod=", to="-o="),
}
WRITERS = {name: writer for listed, writer in _WRITERS.items() for name in names(listed)}
