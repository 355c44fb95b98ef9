// A task's diff. Newer work replaces it only when the reader asks, since an approval names it.

import { Fetched } from "./api.js";
import { h, lazy } from "./dom.js";
import { count } from "./format.js";
import { diffLine } from "./markdown.js";
import { redraw } from "./state.js";
import { button, empty, panel } from "./widgets.js";

const STEP_LINES = 2000;

export class TaskDiff {
  #fetched = new Fetched();
  #diff = null;
  #lines = [];
  #limit = STEP_LINES;

  /** The `commit` that is on the page, and whether it `isWhole` there. Null if none is. */
  get shown() {
    const isWhole = !this.#diff?.truncated && this.#lines.length <= this.#limit;
    return this.#diff && { commit: this.#diff.commit, isWhole };
  }

  view(task) {
    const wanted = task.commit ?? task.work;
    if (!wanted) return null;
    if (!this.#diff || (task.commit && task.commit !== this.#diff.commit)) this.#load(task, wanted);
    const diff = this.#diff;
    if (!diff) return panel("Diff", null, empty(this.#fetched.error ?? "Loading…"));
    const showNewer = () => {
      [this.#diff, this.#fetched] = [null, new Fetched()];
      redraw();
    };
    return panel(
      "Diff",
      h("code.quiet", {}, diff.commit.slice(0, 10)),
      diff.commit !== wanted &&
        h("div.newer", { role: "status" }, "There is newer work.", button("Show it", showNewer)),
      lazy("div.code.diff", {}, [diff, this.#limit], () =>
        coloured(this.#lines.slice(0, this.#limit)),
      ),
      this.#rest(task),
    );
  }

  #load(task, wanted) {
    const diff = this.#fetched.get(`tasks/${task.id}/diff`, wanted);
    if (!diff || diff === this.#diff) return;
    this.#diff = diff;
    [this.#lines, this.#limit] = [diff.text.replace(/\n$/, "").split("\n"), STEP_LINES];
  }

  #rest(task) {
    const rest = this.#lines.length - this.#limit;
    const showMore = () => {
      this.#limit += STEP_LINES;
      redraw();
    };
    if (rest > 0)
      return button(`Show more (${count(rest, "line")})`, showMore, { class: "fold repeats" });
    const command = h("code", {}, `swarm-controller task fetch ${task.id}`);
    return this.#diff.truncated && empty(["The diff goes on. ", command, " gets all of it."]);
  }
}

/** Only within a hunk is a line that begins with `---` or `+++` a change. */
function coloured(lines) {
  let inHunk = false;
  return lines.map((line) => {
    const isFile = line.startsWith("diff --git ");
    const isHunk = line.startsWith("@@ ");
    inHunk = isHunk || (inHunk && !isFile);
    if (inHunk && !isHunk) return diffLine(line);
    return h("span.line", { class: isFile ? "file" : "quiet" }, `${line}\n`);
  });
}
