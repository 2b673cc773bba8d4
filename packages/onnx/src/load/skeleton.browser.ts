/** None is ever made: a browser reads a model whole. */
export class Skeleton {}
