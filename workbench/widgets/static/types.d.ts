/** The kind of element that `h` makes of a spec such as "input.wide". */
type ElementOf<Spec extends string> = Spec extends `${infer Tag}.${string}`
  ? ElementOf<Tag>
  : Spec extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Spec]
    : HTMLElement;
