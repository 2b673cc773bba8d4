/** What `#tracing` resolves to under the condition `heddle-no-tracing`. */
export const TRACING: boolean = false;
