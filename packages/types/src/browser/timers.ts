// Stands in for `node:timers` in the browser builds.

const callbacks: (() => void)[] = [];
let channel: InstanceType<typeof MessageChannel> | undefined;

/** Browsers delay `setTimeout` by 4 ms when it is nested, and by a second in a hidden tab. They never delay a message. */
export function setImmediate(callback: () => void): { unref(): void } {
  if (!channel) {
    channel = new MessageChannel();
    channel.port1.addEventListener('message', () => callbacks.shift()?.());
    channel.port1.start();
  }
  callbacks.push(callback);
  channel.port2.postMessage(0);
  return { unref() {} };
}
