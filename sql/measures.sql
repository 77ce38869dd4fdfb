SET search_path = public, smarttrace;
\pset format unaligned

-- The second has one more fix, 111 m off the line
SELECT 'TRACE((0 0,0.001 0,0.002 0))'::trace AS a,
       'TRACE((0 0,0.001 0,0.001 0.001,0.002 0))'::trace AS b \gset
SELECT round(dtw(:'a', :'b')) AS dtw, edr(:'a', :'b', 50),
       round(erp(:'a', :'b', gap => 'POINT(0 0)')) AS erp;

SELECT dtw(:'a', :'b', delta => -1);
SELECT edr(:'a', :'b', epsilon => 0);
SELECT erp(:'a', :'b', gap => 'POINT EMPTY');
SELECT erp(:'a', :'b', gap => 'POINT(40 116)');
