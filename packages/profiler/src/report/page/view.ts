// The stretch of time that all tracks show, and the gestures that change it.
import { element } from './elements.js';

/** One strip of the timeline. Positions are in CSS pixels. */
export interface Track {
  readonly label: readonly (Node | string)[];
  /** What a screen reader calls it. A track without a name takes no focus. */
  readonly name?: string;
  readonly height: number;
  draw(context: CanvasRenderingContext2D, view: View): void;
  /** The tooltip at a point, if there is one. */
  explain?(x: number, y: number, view: View): string | undefined;
  click?(x: number, y: number, view: View): void;
  /** Returns whether it had a use for the key. */
  press?(key: string, view: View): boolean;
}

const SHORTEST_NS = 100;
/** A press that moves by less than this is a click, and not a drag. */
const CLICK_PIXELS = 4;

export class View {
  begin = 0;
  span: number;
  width = 1;
  onChange = (): void => {};
  readonly #duration: number;
  readonly #tracks = new Map<HTMLCanvasElement, Track>();
  readonly #tooltip = element('div', { id: 'tooltip', hidden: true });
  #isDrawDue = false;

  constructor(duration: number) {
    this.span = this.#duration = Math.max(duration, SHORTEST_NS);
    document.body.append(this.#tooltip);
    addEventListener('resize', () => this.redraw());
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.redraw());
  }

  xOf(time: number): number {
    return ((time - this.begin) / this.span) * this.width;
  }

  timeAt(x: number): number {
    return this.begin + (x / this.width) * this.span;
  }

  show(begin: number, span: number): void {
    this.span = Math.min(Math.max(span, SHORTEST_NS), this.#duration);
    this.begin = Math.min(Math.max(begin, 0), this.#duration - this.span);
    this.redraw();
  }

  /** Fills the view with a stretch of time, and a margin on each side. */
  fit(begin: number, end: number): void {
    const margin = (end - begin) / 20;
    this.show(begin - margin, end - begin + 2 * margin);
  }

  overlaps(begin: number, end: number): boolean {
    return end >= this.begin && begin <= this.begin + this.span;
  }

  /** Moves to a stretch of time, unless some of it is in view already. */
  reveal(begin: number, end: number): void {
    if (!this.overlaps(begin, end)) this.show(begin - Math.max(this.span - (end - begin), 0) / 2, this.span);
  }

  /** Magnifies by `factor`, and keeps what is at `x` in its place. */
  zoom(factor: number, x = this.width / 2): void {
    const span = Math.max(this.span / factor, SHORTEST_NS);
    this.show(this.timeAt(x) - (x / this.width) * span, span);
  }

  pan(pixels: number): void {
    this.show(this.timeAt(pixels), this.span);
  }

  add(track: Track): HTMLElement {
    const canvas = element('canvas', track.name ? { tabIndex: 0, role: 'application', ariaLabel: track.name } : {});
    this.#tracks.set(canvas, track);
    this.#listenToKeys(canvas, track);
    this.#listenToPointer(canvas, track);
    return element('div', { className: 'track' }, element('div', {}, ...track.label), canvas);
  }

  redraw(): void {
    this.onChange();
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => {
      this.#isDrawDue = false;
      // A change of height may bring a scroll bar, which changes every track's width.
      for (const [canvas, track] of this.#tracks) canvas.style.height = `${track.height}px`;
      for (const [canvas, track] of this.#tracks) this.#draw(canvas, track);
    });
  }

  #draw(canvas: HTMLCanvasElement, track: Track): void {
    this.width = canvas.clientWidth || 1;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = track.height * devicePixelRatio;
    const context = canvas.getContext('2d') as CanvasRenderingContext2D;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = '11px system-ui, sans-serif';
    context.textBaseline = 'middle';
    context.fillStyle = context.strokeStyle = getComputedStyle(canvas).color;
    track.draw(context, this);
  }

  #listenToKeys(canvas: HTMLCanvasElement, track: Track): void {
    const keys: Partial<Record<string, () => void>> = {
      '+': () => this.zoom(2),
      '-': () => this.zoom(0.5),
      ArrowLeft: () => this.pan(-this.width / 5),
      ArrowRight: () => this.pan(this.width / 5),
    };
    canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const isUsed = !event.shiftKey && track.press?.(event.key, this);
      if (!isUsed) keys[event.key]?.();
      if (isUsed || keys[event.key]) event.preventDefault();
    };
  }

  #listenToPointer(canvas: HTMLCanvasElement, track: Track): void {
    const tooltip = this.#tooltip;
    let pressedAt = 0;
    let dragged: number | undefined;
    canvas.onwheel = (event) => {
      event.preventDefault();
      tooltip.hidden = true;
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else this.zoom(2 ** (-event.deltaY / 200), event.offsetX);
    };
    canvas.onpointerdown = ({ pointerId, clientX }) => {
      canvas.setPointerCapture(pointerId);
      dragged = pressedAt = clientX;
    };
    canvas.onclick = ({ clientX, offsetX, offsetY }) => {
      if (Math.abs(clientX - pressedAt) < CLICK_PIXELS) track.click?.(offsetX, offsetY, this);
    };
    canvas.onlostpointercapture = () => (dragged = undefined);
    canvas.onpointerleave = () => (tooltip.hidden = true);
    canvas.onpointermove = ({ clientX, clientY, offsetX, offsetY }) => {
      if (dragged !== undefined) {
        this.pan(dragged - clientX);
        dragged = clientX;
      }
      const text = dragged === undefined ? track.explain?.(offsetX, offsetY, this) : undefined;
      tooltip.hidden = text === undefined;
      tooltip.textContent = text ?? '';
      tooltip.style.left = `${Math.max(Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 20), 0)}px`;
      tooltip.style.top = `${Math.min(clientY + 16, innerHeight - tooltip.offsetHeight)}px`;
    };
  }
}
