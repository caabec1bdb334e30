PREFIX : <http://example.org/forces#>

INSERT DATA { :battalion2 :belongsTo :brigade3 }
