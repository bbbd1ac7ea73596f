// The stepper. Python has written out every step; this only shows one at a time.
customElements.get("algrad-stepper") || customElements.define("algrad-stepper", class extends HTMLElement {
  connectedCallback() {
    this.hideTable();
    if (this.shadowRoot) return;
    const { title, mode, style, graph, watched, steps } = JSON.parse(this.dataset.widget);
    this.attachShadow({ mode: "open" }).innerHTML = `
      <style>${style}</style>
      <div class="stepper ${mode}" tabindex="0" role="group">
        <nav>
          <strong></strong>
          <button class="first" title="Home">Start</button>
          <button class="back" title="Left arrow">← Back</button>
          <button class="next" title="Right arrow">Next →</button>
          <button class="last" title="End">End</button>
          <input type="range" min="0" max="${steps.length - 1}" aria-label="Step"><output></output>
        </nav>
        <div class="graph">${graph}</div>
        <div class="panel" aria-live="polite"></div>
        <footer><span>${mode === "reverse" ? "Gradient" : "Derivative"} so far</span></footer>
        <details><summary>All steps as a table</summary><slot></slot></details>
      </div>`;
    Object.assign(this, { steps, watched });
    this.one("strong").textContent = title;
    // A wide graph shrinks only as far as its text stays readable, and then scrolls.
    this.one("svg").style.minWidth = `${0.92 * this.one("svg").getAttribute("width")}px`;
    this.chips = watched.map(() => this.one("footer").appendChild(document.createElement("code")));
    this.listen();
    this.show(0);
    // A notebook may attach its outputs before it gives them a size.
    new ResizeObserver(() => this.reveal("instant")).observe(this.one(".graph"));
  }

  // In a notebook, the table is an output of its own. A copy in another open notebook must stay.
  hideTable() {
    for (let around = this; around; around = around.parentElement) {
      const [table] = around.getElementsByClassName(this.dataset.replaces);
      if (table) return void (table.hidden = true);
    }
  }

  one(selector) { return this.shadowRoot.querySelector(selector); }

  all(selector) { return this.shadowRoot.querySelectorAll(selector); }

  listen() {
    const moves = {
      first: () => 0, back: () => this.at - 1, next: () => this.at + 1, last: () => Infinity,
    };
    const keys = { Home: "first", ArrowLeft: "back", ArrowRight: "next", End: "last" };
    for (const name in moves) this.one(`.${name}`).onclick = () => this.show(moves[name]());
    this.one("input").oninput = (event) => this.show(Number(event.target.value));
    this.one(".stepper").onkeydown = (event) => {
      // Every other key belongs to the notebook, as Ctrl+S and Shift+Enter do.
      if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
      const presses = ["Enter", " "].includes(event.key) && event.target.matches("button, summary");
      if (presses) event.stopPropagation();
      if (!(event.key in keys)) return;
      event.preventDefault();
      event.stopPropagation();
      this.show(moves[keys[event.key]]());
    };
    for (const box of this.all(".box")) {
      const at = this.steps.findIndex((step) => step.flows && step.boxes[0] == box.dataset.node);
      if (at >= 0) box.onclick = () => this.show(at);
    }
  }

  show(wanted) {
    const last = this.steps.length - 1;
    const at = (this.at = Math.max(0, Math.min(wanted, last)));
    const { boxes, flows, changes, panel } = this.steps[at];
    const upToNow = (part) => Object.assign({}, ...this.steps.slice(0, at + 1).map((s) => s[part]));
    const soFar = upToNow("changes"), watched = upToNow("watched");
    const ever = Object.assign({}, ...this.steps.map((step) => step.changes));
    for (const box of this.all(".box")) {
      const node = Number(box.dataset.node), line = box.querySelector(".derivative");
      box.classList.toggle("current", boxes.includes(node));
      box.classList.toggle("changed", node in changes);
      box.classList.toggle("waiting", node in ever && !(node in soFar));
      if (line) line.textContent = soFar[node] ?? "";
      line?.classList.toggle("alarm", /nan|inf/.test(line.textContent));
    }
    for (const edge of this.all(".edge")) {
      const { from, to } = edge.dataset;
      edge.classList.toggle("current", flows && to == boxes[0] && from in soFar);
    }
    this.watched.forEach((name, i) => {
      this.chips[i].textContent = `${name} = ${watched[i] ?? "…"}`;
    });
    this.one(".panel").innerHTML = panel;
    this.one("input").value = at;
    this.one("output").textContent = `${at} / ${last}`;
    for (const button of this.all(".first, .back")) button.ariaDisabled = at === 0;
    for (const button of this.all(".next, .last")) button.ariaDisabled = at === last;
    this.reveal("smooth");
  }

  reveal(behavior) {
    const graph = this.one(".graph"), view = graph.getBoundingClientRect();
    const box = this.one(".box.current")?.getBoundingClientRect();
    if (box) graph.scrollBy({
      left: box.x + box.width / 2 - view.x - view.width / 2,
      top: box.y + box.height / 2 - view.y - view.height / 2,
      behavior,
    });
  }
});
