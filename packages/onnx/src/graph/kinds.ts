// Works out which of a model's values are strings, sequences, optionals or maps. Their types do not show it, since a
// string is held as an int32 and maps as a matrix. A node that cannot take such a value is refused, and one that can
// take it only in JavaScript is given a form that runs there.
import { Kind } from '../containers.js';
import type { Elements } from '../element-types.js';
import { unimplemented, within } from '../errors.js';
import { type Control, runTimeForm } from '../operators/operator.js';
import { given } from '../operators/support/host-tensors.js';
import { keysOfMaps } from '../operators/support/scores.js';
import { textCast } from '../operators/support/text.js';
import { aliasForm } from './loop-invariants.js';
import { describeNode, makeNode, type ResolvedNode } from './nodes.js';

/** The standard operators that only move elements, and so work on the numbers that stand for strings. */
const MOVERS = new Set(
  `ArrayFeatureExtractor Compress Concat Expand Flatten Gather GatherElements GatherND Identity Reshape Slice Split Squeeze
   Tile Transpose Unsqueeze Where`.split(/\s+/),
);

/** The standard operators that take strings and give numbers. */
const READERS = new Set(['Equal', 'Shape', 'Size']);

const CONTAINER = Kind.sequence | Kind.optional;

/** Identity on a sequence or an optional, which only JavaScript can hold. */
const passThrough = runTimeForm({ since: 1, inputs: 1, compute: (inputs) => given(inputs)[0] });

const nameOfKind = (kind: number): string =>
  kind & Kind.maps ? 'maps' : kind & Kind.optional ? 'an optional' : kind & Kind.sequence ? 'a sequence' : 'strings';

/** The `Kind` flags of a model's values, by name. */
export class Kinds {
  readonly #kinds = new Map<string, number>();
  /** The keys of the maps that each ZipMap's result stands for. */
  readonly keys = new Map<string, readonly string[]>();

  get hasSequences(): boolean {
    return [...this.#kinds.values()].some((kind) => kind & Kind.sequence);
  }

  of(name: string): number {
    return this.#kinds.get(name) ?? 0;
  }

  set(name: string, kind: number): void {
    if (kind && name) this.#kinds.set(name, kind);
  }

  /** Records the kinds of the nodes' outputs. Returns the nodes, with another form for those that need one. */
  mark(nodes: readonly ResolvedNode[]): ResolvedNode[] {
    return nodes.map((node) => {
      try {
        return node.bodies.length > 0 ? this.#markControl(node) : this.#markPlain(node);
      } catch (error) {
        throw within(describeNode(node), error);
      }
    });
  }

  #markPlain(node: ResolvedNode): ResolvedNode {
    const { opType, form, attributes, outputs } = node;
    if (this.#kinds.size === 0 && !form.kinds && opType !== 'Cast') return node;
    const inputs = node.inputs.map((name) => this.of(name));
    const all = inputs.reduce((a, b) => a | b, 0);
    const give = (kinds: number | readonly number[]): void =>
      outputs.forEach((name, i) => this.set(name, typeof kinds === 'number' ? kinds : kinds[i]));

    if (opType === 'Identity' || form === aliasForm) {
      give(all);
      if (all & Kind.maps) this.keys.set(outputs[0], this.keys.get(node.inputs[0]) ?? []);
      return all & CONTAINER ? { ...node, form: passThrough } : node;
    }
    if (form.kinds && !(all & Kind.maps)) {
      give(form.kinds(inputs, attributes));
      if (this.of(outputs[0]) & Kind.maps) this.keys.set(outputs[0], keysOfMaps(attributes));
      return node;
    }
    if (opType === 'Cast' && (all | Kind.text) === Kind.text && (all || (attributes.to as Elements).isText)) {
      give((attributes.to as Elements).isText ? Kind.text : 0);
      return { ...node, form: textCast(all === Kind.text) };
    }
    if (all === Kind.text && MOVERS.has(opType)) give(all);
    else if (all && !(all === Kind.text && READERS.has(opType))) unimplemented(`it cannot take ${nameOfKind(all)}.`);
    return node;
  }

  /**
   * Passes kinds into a control-flow node's bodies, and out again. A body's inputs match the node's last inputs. Its
   * outputs match the node's, except that a Loop's body gives its condition first.
   */
  #markControl(node: ResolvedNode): ResolvedNode {
    const { form, inputs, outputs } = node;
    const itemwise = node.opType === 'SequenceMap' ? Kind.sequence : 0;
    const bodies = node.bodies.map((body) => {
      body.inputs.forEach(({ name }, i) =>
        this.set(name, this.of(inputs[inputs.length - body.inputs.length + i]) & ~itemwise),
      );
      const nodes = this.mark(body.nodes);
      const results = body.outputs.slice(node.opType === 'Loop' ? 1 : 0);
      outputs.forEach((name, i) => this.set(name, this.of(name) | this.of(results[i].name) | itemwise));
      return { ...body, nodes };
    });
    if (this.#kinds.size === 0) return node;
    const all = [...node.reads, ...outputs].reduce((kinds, name) => kinds | this.of(name), 0);
    if (all & Kind.maps) unimplemented('it cannot take or give maps.');
    // Compiled branches and loops cannot hold containers. Without these three hooks, the node runs in JavaScript.
    const control = { ...(form.control as Control), choose: undefined, repeat: undefined, batch: undefined };
    return makeNode({ ...node, bodies, form: all & CONTAINER ? { ...form, control } : form });
  }
}
