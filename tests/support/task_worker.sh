# A worker or a reviewer that does as its task's body says: the lines that begin with `$ ` as a
# worker, and with `? ` as a reviewer. It keeps what it was given in $SHARED/turns.
PROMPT=$(cat)
CAUSE=$(printf '%s\n' "$PROMPT" | sed -n '/^<swarm_observation>/,$p')
printf '%s\n' "$HIVE_AGENT $HIVE_TURN_KIND $HIVE_TASK" "$PROMPT" >"$SHARED/turn.$$.$HIVE_AGENT"
mv "$SHARED/turn.$$.$HIVE_AGENT" "$SHARED/turns/$(date +%s%N)"
mark='\$'
[ "$HIVE_TURN_KIND" = review ] && mark='?'
hold() {
  touch "$SHARED/at.$1"
  until [ -e "$SHARED/go.$1" ]; do sleep 0.05; done
}
set -e
eval "$(printf '%s\n' "$PROMPT" | sed -n -e '/^<swarm_observation>/q' -e "s/^$mark //p")"
