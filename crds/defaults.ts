/** Apart from the schemas, since `sluice run` needs it before it has loaded them. */
export const USUAL_TRANSFORMERS = 2;
