"use strict";(self.rspackChunkjupyter_varshape=self.rspackChunkjupyter_varshape||[]).push([[700],{646(e,r,t){var o=t(601),n=t.n(o),a=t(314),s=(t.n(a))()(n());s.push([e.id,`/* The editor has already coloured the cell as Python, inside or outside our marks. */
.cm-editor .cm-line[class*="vs-spec"],
.cm-editor .cm-line[class*="vs-spec"] span {
  color: var(--jp-content-font-color1);
  font-style: normal;
  font-weight: normal;
}

.cm-editor .cm-line.vs-spec [class*="vs-token-"],
.cm-editor .cm-line.vs-spec [class*="vs-token-"] span {
  color: var(--vs-token-color);
  font-style: var(--vs-token-style, normal);
  font-weight: var(--vs-token-weight, normal);
}

.vs-token-keyword {
  --vs-token-color: var(--jp-mirror-editor-keyword-color);
  --vs-token-weight: bold;
}

.vs-token-varying {
  --vs-token-color: var(--jp-mirror-editor-operator-color);
  --vs-token-weight: bold;
}

.vs-token-name {
  --vs-token-color: var(--jp-mirror-editor-def-color);
}

.vs-token-number {
  --vs-token-color: var(--jp-mirror-editor-number-color);
}

.vs-token-string {
  --vs-token-color: var(--jp-mirror-editor-string-color);
}

.vs-token-comment {
  --vs-token-color: var(--jp-mirror-editor-comment-color);
  --vs-token-style: italic;
}

.vs-panel {
  overflow-y: auto;
  overflow-wrap: anywhere;
  padding: 0 12px;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
  line-height: 1.4;
}

.vs-panel h2 {
  margin: 12px 0;
  font-size: var(--jp-ui-font-size0);
  letter-spacing: 1px;
  text-transform: uppercase;
}

.vs-panel section {
  padding: 10px 0;
  border-top: var(--jp-border-width) solid var(--jp-border-color2);
}

.vs-panel h3 {
  margin: 0;
  font-family: var(--jp-code-font-family);
  font-size: var(--jp-ui-font-size2);
}

.vs-panel p {
  margin: 6px 0;
}

.vs-panel dl {
  display: grid;
  grid-template-columns: repeat(auto-fill, minmax(62px, 1fr));
  gap: 6px 8px;
  margin: 8px 0;
}

.vs-panel dd {
  margin: 0;
  font-size: var(--jp-ui-font-size2);
  font-variant-numeric: tabular-nums;
}

.vs-panel dt,
.vs-panel .vs-quiet {
  color: var(--jp-ui-font-color2);
}
`,""]),t.d(r,{},{A:s})},314(e){e.exports=function(e){var r=[];return r.toString=function(){return this.map(function(r){var t="",o=void 0!==r[5];return r[4]&&(t+="@supports (".concat(r[4],") {")),r[2]&&(t+="@media ".concat(r[2]," {")),o&&(t+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),t+=e(r),o&&(t+="}"),r[2]&&(t+="}"),r[4]&&(t+="}"),t}).join("")},r.i=function(e,t,o,n,a){"string"==typeof e&&(e=[[null,e,void 0]]);var s={};if(o)for(var i=0;i<this.length;i++){var c=this[i][0];null!=c&&(s[c]=!0)}for(var l=0;l<e.length;l++){var p=[].concat(e[l]);o&&s[p[0]]||(void 0!==a&&(void 0===p[5]||(p[1]="@layer".concat(p[5].length>0?" ".concat(p[5]):""," {").concat(p[1],"}")),p[5]=a),t&&(p[2]&&(p[1]="@media ".concat(p[2]," {").concat(p[1],"}")),p[2]=t),n&&(p[4]?(p[1]="@supports (".concat(p[4],") {").concat(p[1],"}"),p[4]=n):p[4]="".concat(n)),r.push(p))}},r}},601(e){e.exports=function(e){return e[1]}},72(e){var r=[];function t(e){for(var t=-1,o=0;o<r.length;o++)if(r[o].identifier===e){t=o;break}return t}function o(e,o){for(var n={},a=[],s=0;s<e.length;s++){var i=e[s],c=o.base?i[0]+o.base:i[0],l=n[c]||0,p="".concat(c," ").concat(l);n[c]=l+1;var u=t(p),v={css:i[1],media:i[2],sourceMap:i[3],supports:i[4],layer:i[5]};if(-1!==u)r[u].references++,r[u].updater(v);else{var d=function(e,r){var t=r.domAPI(r);return t.update(e),function(r){r?(r.css!==e.css||r.media!==e.media||r.sourceMap!==e.sourceMap||r.supports!==e.supports||r.layer!==e.layer)&&t.update(e=r):t.remove()}}(v,o);o.byIndex=s,r.splice(s,0,{identifier:p,updater:d,references:1})}a.push(p)}return a}e.exports=function(e,n){var a=o(e=e||[],n=n||{});return function(e){e=e||[];for(var s=0;s<a.length;s++){var i=t(a[s]);r[i].references--}for(var c=o(e,n),l=0;l<a.length;l++){var p=t(a[l]);0===r[p].references&&(r[p].updater(),r.splice(p,1))}a=c}}},659(e){var r={};e.exports=function(e,t){var o=function(e){if(void 0===r[e]){var t=document.querySelector(e);if(window.HTMLIFrameElement&&t instanceof window.HTMLIFrameElement)try{t=t.contentDocument.head}catch(e){t=null}r[e]=t}return r[e]}(e);if(!o)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");o.appendChild(t)}},540(e){e.exports=function(e){var r=document.createElement("style");return e.setAttributes(r,e.attributes),e.insert(r,e.options),r}},56(e,r,t){e.exports=function(e){var r=t.nc;r&&e.setAttribute("nonce",r)}},825(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=e.insertStyleElement(e);return{update:function(t){var o,n,a;o="",t.supports&&(o+="@supports (".concat(t.supports,") {")),t.media&&(o+="@media ".concat(t.media," {")),(n=void 0!==t.layer)&&(o+="@layer".concat(t.layer.length>0?" ".concat(t.layer):""," {")),o+=t.css,n&&(o+="}"),t.media&&(o+="}"),t.supports&&(o+="}"),(a=t.sourceMap)&&"u">typeof btoa&&(o+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),e.styleTagTransform(o,r,e.options)},remove:function(){var e;null===(e=r).parentNode||e.parentNode.removeChild(e)}}}},113(e){e.exports=function(e,r){if(r.styleSheet)r.styleSheet.cssText=e;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(e))}}},959(e,r,t){var o=t(72),n=t.n(o),a=t(825),s=t.n(a),i=t(659),c=t.n(i),l=t(56),p=t.n(l),u=t(540),v=t.n(u),d=t(113),f=t.n(d),m=t(646),h={};h.styleTagTransform=f(),h.setAttributes=p(),h.insert=c().bind(null,"head"),h.domAPI=s(),h.insertStyleElement=v(),n()(m.A,h),m.A&&m.A.locals&&m.A.locals}}]);