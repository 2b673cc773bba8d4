// The kernel that runs one band of a chain, by following its script. `runtime/chain-script.ts` has the layout.
import { ChainArgument, ScriptCall, ScriptValue } from '../../runtime/chain-script.js';
import { CHAIN_ARGUMENTS } from '../../runtime/program.js';
import {
  A0,
  A1,
  A2,
  A3,
  ACC,
  type Address,
  ARGUMENTS,
  from,
  HEAP,
  ITEM,
  type Routine,
  S0,
  S1,
  S2,
  T0,
} from './routine.js';

/** The register with the address of the thread's workspace. */
const WORKSPACE = S0;
/** The register with the address of the script's current call. */
const CALL = S1;
/** The register with the offset of the field that gives a call's first item: `beginAfresh` or `beginGoingOn`. */
const BEGIN = S2;

/** Marks every thread's windows as empty. `given` is where the chain's arguments start. */
export function startChain(a: Routine, given: Address): void {
  const argument = (name: keyof typeof ChainArgument): Address => from(given.base, given.offset + ChainArgument[name]);
  a.mov(A1, argument('workspaces'));
  a.combine('add', A1, HEAP);
  a.mov(A3, argument('threads'));
  a.set(ACC, -1);
  a.label('area');
  a.store(from(A1), ACC, 4);
  a.combine('add', A1, argument('threadBytes'));
  a.countDown(A3, 'area');
}

export function writeBand(a: Routine): void {
  const argument = (name: keyof typeof ChainArgument): Address => from(ARGUMENTS, ChainArgument[name]);
  a.beginKernel();
  // The item is the thread's number times the bands, plus the band.
  a.mov(ACC, ITEM);
  a.divide(argument('bands'));
  a.combine('mul', ACC, argument('threadBytes'));
  a.combine('add', ACC, argument('workspaces'));
  a.mov(WORKSPACE, ACC);

  a.combine('add', ACC, HEAP);
  a.mov32(A3, from(ACC));
  a.lea(A1, from(A2, 1));
  a.store(from(ACC), A1, 4);
  a.set(BEGIN, ScriptCall.beginAfresh);
  a.goIf(A3, 'ne', A2, 'chosen');
  a.set(BEGIN, ScriptCall.beginGoingOn);
  a.label('chosen');

  a.mov(CALL, argument('script'));
  a.combine('add', CALL, HEAP);
  a.shift('left', A2, 2);
  a.combine('add', A2, CALL);
  a.mov32(A2, from(A2));
  a.combine('add', CALL, A2);

  a.label('call');
  a.mov32(A3, from(CALL, ScriptCall.count));
  a.goIfNumber(A3, 'eq', 0, 'return');
  a.mov(ITEM, CALL);
  a.addNumber(CALL, ScriptCall.bytes);
  a.lea(A0, from(WORKSPACE, CHAIN_ARGUMENTS));
  a.combine('add', A0, HEAP);
  a.mov(T0, argument('frame'));
  a.combine('add', T0, HEAP);
  a.label('value');
  a.mov32(ACC, from(CALL, ScriptValue.isInWorkspace));
  a.combine('mul', ACC, WORKSPACE);
  a.loadDouble(A2, from(CALL, ScriptValue.constant));
  a.combine('add', ACC, A2);
  a.addFromFrame(T0, from(CALL, ScriptValue.slot));
  a.store(from(A0), ACC, 8);
  a.addNumber(CALL, ScriptValue.bytes);
  a.addNumber(A0, 8);
  a.countDown(A3, 'value');

  a.mov32(A0, from(ITEM, ScriptCall.code));
  a.lea(A1, from(WORKSPACE, CHAIN_ARGUMENTS));
  a.mov32(A3, from(ITEM, ScriptCall.end));
  a.combine('add', ITEM, BEGIN);
  a.mov32(A2, from(ITEM));
  a.goIf(A2, 'ge', A3, 'call');
  a.callKernel();
  a.go('call');
  a.label('return');
  a.endKernel();
}
