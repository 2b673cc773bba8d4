/** All that an allocator holds. The chunks' sizes sum to `reserved`, and the used blocks' to `allocated`. */
export interface AllocatorSnapshot<Chunk> {
  /** The bytes in live blocks. */
  readonly allocated: number;
  /** The bytes held from the source. */
  readonly reserved: number;
  /** Oldest first. Each is tiled by its blocks, in order of offset. */
  readonly chunks: {
    readonly chunk: Chunk;
    readonly size: number;
    readonly blocks: {
      readonly offset: number;
      readonly size: number;
      readonly free: boolean;
      /** 0 for a free block. */
      readonly requested: number;
      readonly label: string | undefined;
    }[];
  }[];
}
