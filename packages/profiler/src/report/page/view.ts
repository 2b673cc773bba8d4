// The stretch of time that all tracks show, and the gestures that change it.
import { element } from './elements.js';

/** One strip of the timeline. Positions are in CSS pixels. */
export interface Track {
  readonly label: readonly (Node | string)[];
  readonly height: number;
  draw(context: CanvasRenderingContext2D, view: View): void;
  /** The tooltip at a point, if there is one. */
  explain?(x: number, y: number, view: View): string | undefined;
}

const SHORTEST_NS = 100;

export class View {
  begin = 0;
  span: number;
  width = 1;
  /** The row of the table whose events stand out. */
  chosen: number | undefined;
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

  /** Magnifies by `factor`, and keeps what is at `x` in its place. */
  zoom(factor: number, x = this.width / 2): void {
    const span = Math.max(this.span / factor, SHORTEST_NS);
    this.show(this.timeAt(x) - (x / this.width) * span, span);
  }

  pan(pixels: number): void {
    this.show(this.timeAt(pixels), this.span);
  }

  add(track: Track): HTMLElement {
    const canvas = element('canvas', { tabIndex: 0 });
    canvas.style.height = `${track.height}px`;
    this.#tracks.set(canvas, track);
    this.#listen(canvas, track);
    return element('div', { className: 'track' }, element('div', {}, ...track.label), canvas);
  }

  redraw(): void {
    this.onChange();
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => {
      this.#isDrawDue = false;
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
    context.fillStyle = getComputedStyle(canvas).color;
    track.draw(context, this);
  }

  #listen(canvas: HTMLCanvasElement, track: Track): void {
    const tooltip = this.#tooltip;
    const keys: Partial<Record<string, () => void>> = {
      '+': () => this.zoom(2),
      '-': () => this.zoom(0.5),
      ArrowLeft: () => this.pan(-this.width / 5),
      ArrowRight: () => this.pan(this.width / 5),
    };
    let dragged: number | undefined;
    canvas.onkeydown = ({ key }) => keys[key]?.();
    canvas.onwheel = (event) => {
      event.preventDefault();
      tooltip.hidden = true;
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else this.zoom(2 ** (-event.deltaY / 200), event.offsetX);
    };
    canvas.onpointerdown = ({ pointerId, clientX }) => {
      canvas.setPointerCapture(pointerId);
      dragged = clientX;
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
