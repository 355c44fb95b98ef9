# What a task does, with git alone. It takes the repository, and a folder for the clone.
set -e
export GIT_CONFIG_NOSYSTEM=1
git clone --quiet "$1" "$2"
echo done >"$2/task-$$.txt"
git -C "$2" add --all
git -C "$2" -c user.name=A -c user.email=a@example.org commit --quiet --message "Write a file"
git -C "$1" fetch --quiet "$2"
git -C "$1" merge --quiet FETCH_HEAD
rm -rf "$2"
