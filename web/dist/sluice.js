var r=class extends Error{constructor(d,e,o){super(e,o);this.code=d}code;name="SluiceError"};export{r as SluiceError};
