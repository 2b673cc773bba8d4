// What the browser builds of other packages take from this one. Nothing is traced there.

export const defineDomain = () => ({
  isTraced: (): boolean => false,
  scope: (): undefined => undefined,
  wrap: <F>(_: string, body: F): F => body,
});
